"""Says what `ttc.load` was given in the place of a saved folder, and what to call instead."""

from __future__ import annotations

from pathlib import Path

import torch

_SAVE = "ttc.compile(model, inputs).save(folder)"
_CHECKPOINT = f"a checkpoint of PyTorch's. Load it as the model's own code does, and call {_SAVE}"
_BY_SUFFIX = {
    ".pt2": "an exported program. Call ttc.compile(torch.export.load(path))",
    ".mlir": "a file of IR, without weights. The commands `ttc check` and `ttc-opt` take it",
    ".py": f"Python source. Import the model from it, and call {_SAVE}",
    ".onnx": f"an ONNX model, which ttc does not read. With the PyTorch model, call {_SAVE}",
    **dict.fromkeys((".pt", ".pth", ".bin", ".ckpt", ".safetensors"), _CHECKPOINT),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz"), "an archive. Unpack it, and load the folder"),
}


def explain_object(value: object) -> str:
    """For something that is no path."""
    advice = ""
    if isinstance(value, torch.export.ExportedProgram):
        advice = ". Call ttc.compile(exported_program)"
    elif isinstance(value, torch.nn.Module):
        advice = ". Call ttc.compile(model, inputs)"
    return f"ttc.load takes the path of a folder that program.save wrote, not this {type(value).__name__}{advice}"


def explain_path(path: Path, manifest: str) -> str:
    """For a path that is no folder with the file `manifest`."""
    if not path.exists():
        return "there is no such folder. ttc.load takes one that program.save wrote, and downloads nothing"
    if not path.is_dir():
        if (path.parent / manifest).is_file() and path.suffix in (".json", ".mlir", ".py", ".safetensors"):
            return f"it is one file of a saved program. Load the whole folder, {path.parent}"
        return "it is " + _BY_SUFFIX.get(path.suffix.lower(), "a file, and not a folder that program.save wrote")
    if (path / "config.json").is_file():
        return (
            f"it has no {manifest}, and looks like a Hugging Face model. Load it with from_pretrained, and call {_SAVE}"
        )
    if inner := min(path.glob(f"*/{manifest}"), default=None):
        return f"it has no {manifest}, but {inner.parent} has. Load that"
    return f"it has no {manifest}, so it is no saved program or only a part of one. {_SAVE} writes one"
