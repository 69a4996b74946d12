"""Format 1 of a saved program. It holds the aten IR, which no pass or chip has touched, and loading compiles that.

A folder that ttc has written must load for ever: to change anything here, add a format.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from xdsl.dialects.builtin import ModuleOp, NameLoc, UnknownLoc

from ttc.capture.imported import Argument, Returned
from ttc.capture.outputs import Result
from ttc.capture.private import storage_id
from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.module import FORWARD, functions
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, shape_of
from ttc.dialects.text import parse, read, to_text
from ttc.driver.options import Options
from ttc.errors import TtcError, printable
from ttc.runtime.device_tensor import on_host
from ttc.shipping import nesting
from ttc.shipping.allowed import require_allowed
from ttc.shipping.atomic import replacing
from ttc.shipping.snapshot import Snapshot
from ttc.shipping.standalone import standalone

FORMAT = 1
MANIFEST = "program.json"
IR, WEIGHTS, INPUTS, PYTHON = "model.mlir", "weights.safetensors", "inputs.safetensors", "program.py"
FILES = IR, WEIGHTS, INPUTS, PYTHON
# The options that are saved. None of them holds a path.
_OPTIONS = ("target", "precision", "fast_math", "fallback", "opt_level", "trace", "chips", "dram", "keep_on_host")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seal(manifest: Mapping[str, Any]) -> str:
    """The digest of a manifest, without the entry that holds that digest."""
    content = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _portable(original: ModuleOp) -> ModuleOp:
    """A copy of a module without its target, and without the folders in its source locations."""
    module = original.clone()
    module.attributes.pop(tt.TargetAttr.name, None)
    for op in module.walk():
        origin = Origin.of(op)
        known = isinstance(op.location, NameLoc)
        op.location = replace(origin, file=os.path.basename(origin.file)).location if known else UnknownLoc()
    return module


def _encode(value: Any) -> dict[str, Any]:
    match value:
        case torch.Tensor():
            return {"tensor": True}
        case Argument(index):
            return {"argument": index}
        case Returned(index, updated):
            return {"returned": index, "updated": updated.index if updated else None}
        case Result(index, storage, stride, offset):
            start = _encode(offset) if isinstance(offset, Returned) else offset
            return {"result": index, "storage": storage, "stride": stride, "offset": start}
    if type(value) not in nesting.PLAIN:
        raise TtcError(f"a saved program takes and gives tensors, numbers, strings and None, not {value!r}")
    return {"value": value}


def _decode(output: Mapping[str, Any]) -> Any:
    match output:
        case {"argument": int(index)}:
            return Argument(index)
        case {"returned": int(index), "updated": updated}:
            return Returned(index, None if updated is None else Argument(int(updated)))
        case {"result": int(index), "offset": start}:
            offset = Returned(int(start["returned"])) if isinstance(start, dict) else int(start)
            return Result(index, int(output["storage"]), tuple(map(int, output["stride"])), offset)
        case {"value": value} if type(value) in nesting.PLAIN:
            return value
    raise ValueError(f"the output {output}")


def _write_tensors(tensors: Mapping[str, torch.Tensor], path: Path) -> None:
    """Save tensors, copying those that safetensors would refuse: it takes contiguous ones that share no storage."""
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        plain[name] = on_host(tensor).detach().resolve_conj().resolve_neg()
        if not plain[name].is_contiguous() or storage_id(plain[name]) in seen:
            plain[name] = plain[name].clone(memory_format=torch.contiguous_format)
        seen.add(storage_id(plain[name]))
    try:
        save_file(plain, path)
    except KeyError as error:
        raise TtcError(f"safetensors cannot hold {error}; use another dtype") from None
    shutil.copymode(path.with_name(IR), path)  # safetensors lets only the owner read it.


def _tied(tensors: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """For each tensor that is the same as an earlier one, the earlier one's name."""
    views = {name: (storage_id(x), x.storage_offset(), x.shape, x.stride(), x.dtype) for name, x in tensors.items()}
    first = {view: name for name, view in reversed(views.items())}
    return {name: first[view] for name, view in views.items() if first[view] != name}


def _require_replaceable(folder: Path) -> None:
    held = set(os.listdir(folder)) if folder.exists() else set()
    if held and (MANIFEST not in held or not held <= {MANIFEST, *FILES, "__pycache__"}):
        raise TtcError("it holds files that are no part of a saved program; choose a new or an empty folder")
    if folder == Path.cwd():
        raise TtcError("it is the working directory, which saving would replace; choose a folder inside it")


def _write(folder: Path, snapshot: Snapshot, options: Options, source: str) -> None:
    tied = _tied(snapshot.tensors)
    manifest = {
        "format": FORMAT,
        "ttc": version("ttc"),
        "options": {name: getattr(options, name) for name in _OPTIONS},
        "tensors": list(snapshot.tensors),
        "tied": tied,
        "inputs": list(map(_encode, snapshot.inputs)),
        "arguments": snapshot.arguments,
        "outputs": list(map(_encode, snapshot.outputs)),
        "updated": snapshot.updated,
        "input_tree": snapshot.input_tree,
        "output_tree": snapshot.output_tree,
    }
    (folder / IR).write_bytes(to_text(_portable(snapshot.module)).encode())
    (folder / PYTHON).write_bytes(standalone(source, snapshot, tied, options.chips).encode())
    _write_tensors({name: x for name, x in snapshot.tensors.items() if name not in tied}, folder / WEIGHTS)
    _write_tensors({str(i): x for i, x in enumerate(snapshot.inputs) if isinstance(x, torch.Tensor)}, folder / INPUTS)
    manifest["files"] = {name: _digest(folder / name) for name in FILES}
    (folder / MANIFEST).write_bytes(json.dumps(manifest | {"sha256": _seal(manifest)}, indent=1).encode() + b"\n")


def write_folder(path: str | os.PathLike[str], snapshot: Snapshot, options: Options, source: str) -> None:
    require_allowed(snapshot.module)
    try:
        folder = Path(path).resolve()
        _require_replaceable(folder)
        with replacing(folder) as new:
            _write(new, snapshot, options, source)
    except (OSError, SafetensorError, TtcError) as error:
        raise TtcError(printable(f"cannot save to {path}: {getattr(error, 'strerror', None) or error}")) from None


def _read_manifest(folder: Path) -> dict[str, Any]:
    advice = "Copy or save the program again"
    if not (folder / MANIFEST).is_file():
        raise TtcError(f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder")
    try:
        with (folder / MANIFEST).open("rb") as file:
            manifest: dict[str, Any] = json.loads(read(file, MANIFEST))
        found = manifest["format"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise TtcError(f"{MANIFEST} is truncated or altered. {advice}") from None
    if isinstance(found, int) and found > FORMAT:
        raise TtcError(f"its format is {found}, and ttc {version('ttc')} reads none newer than {FORMAT}. Upgrade ttc")
    if found != FORMAT or manifest.get("sha256") != _seal(manifest):
        raise TtcError(f"{MANIFEST} is truncated or altered. {advice}")
    for name in FILES:
        if not (folder / name).is_file():
            raise TtcError(f"{name} is missing. {advice}")
        if _digest(folder / name) != manifest["files"][name]:
            aside = ". ttc never runs that file: tune a copy of it, and run that alone" if name == PYTHON else ""
            raise TtcError(f"{name} is truncated or altered. {advice}{aside}")
    return manifest


def _require_consistent(snapshot: Snapshot) -> None:
    """Check that the manifest and the tensors fit the IR."""
    values = snapshot.values
    results = terminator(functions(snapshot.module)[FORWARD].body.block).operands
    for value, position in snapshot.parameters:
        dtype = getattr(torch, TORCH_DTYPES[dtype_of(value)])
        if (values[position].shape, values[position].dtype) != (shape_of(value), dtype):
            raise ValueError(f"argument {position} is no {value.type}")
    arguments_exist = all(x.index < len(values) for x in snapshot.outputs if isinstance(x, Argument))
    places = [*snapshot.outputs, *(x.offset for x in snapshot.outputs if isinstance(x, Result))]
    results_exist = all(x.index < len(results) for x in places if isinstance(x, Returned | Result))
    counts = [nesting.structure_of(tree).num_leaves for tree in (snapshot.input_tree, snapshot.output_tree)]
    expected_counts = [len(snapshot.inputs), len(snapshot.outputs) - len(snapshot.updated)]
    if not arguments_exist or not results_exist or counts != expected_counts:
        raise ValueError("the inputs or outputs differ from the IR's")


def _read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Copy them out of the file, which is mapped and may change."""
    return {name: tensor.clone() for name, tensor in load_file(path).items()}


def _read(folder: Path) -> tuple[Snapshot, dict[str, Any]]:
    manifest = _read_manifest(folder)
    with (folder / IR).open("rb") as file:
        module = parse(read(file, IR), IR)
    require_allowed(module)
    stored, examples = _read_tensors(folder / WEIGHTS), _read_tensors(folder / INPUTS)
    snapshot = Snapshot(
        module=module,
        tensors={name: stored[manifest["tied"].get(name, name)] for name in manifest["tensors"]},
        inputs=[examples[str(i)] if x == {"tensor": True} else _decode(x) for i, x in enumerate(manifest["inputs"])],
        arguments=manifest["arguments"],
        outputs=list(map(_decode, manifest["outputs"])),
        updated=manifest["updated"],
        input_tree=manifest["input_tree"],
        output_tree=manifest["output_tree"],
    )
    _require_consistent(snapshot)
    return snapshot, {name: value for name, value in manifest["options"].items() if name in _OPTIONS}


def read_folder(path: str | os.PathLike[str]) -> tuple[Snapshot, dict[str, Any]]:
    """Read a saved program, and the options that it was compiled with."""
    try:
        with torch.inference_mode(False):
            return _read(Path(path))
    except (OSError, TtcError) as error:
        reason = str(error)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, SafetensorError) as error:
        reason = f"ttc did not write it: its files do not fit together ({error!r})"
    raise TtcError(printable(f"cannot load {path}: {reason}"))
