"""The folder of a saved program. It holds the aten IR, which no pass or chip has touched, and loading compiles that.

Format 2 adds `keywords` and `more_shapes` to the manifest of format 1, and is written only for a program with either.
A folder that ttc has written must load for ever: to change anything here, add a format.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from xdsl.dialects.builtin import ModuleOp, NameLoc, UnknownLoc

from ttc.capture.imported import Argument, Returned
from ttc.capture.outputs import Result
from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.module import FORWARD, functions
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, shape_of
from ttc.dialects.text import parse, read, to_text
from ttc.driver.options import Options
from ttc.emit import Source
from ttc.errors import TtcError, printable
from ttc.shipping import mistaken, nesting
from ttc.shipping.allowed import require_allowed
from ttc.shipping.atomic import replacing
from ttc.shipping.snapshot import Snapshot
from ttc.shipping.standalone import Shape, standalone
from ttc.shipping.tensors import distinct_tensors, example_key, read_tensors, write_tensors

FORMAT = 2
MANIFEST = "program.json"
IR, WEIGHTS, INPUTS, PYTHON = "model.mlir", "weights.safetensors", "inputs.safetensors", "program.py"
FILES = IR, WEIGHTS, INPUTS, PYTHON
_LATER_IR = re.compile(r"model\.\d+\.mlir")
# The options that are saved. None of them holds a path.
_OPTIONS = ("target", "precision", "fast_math", "fallback", "opt_level", "trace", "chips", "dram", "keep_on_host")

Standalone = Sequence[tuple[Snapshot, Source]]  # For program.py: each of the `standalone_forms`, and its Python.


def _ir_file(number: int) -> str:
    return f"model.{number}.mlir" if number else IR


def _files(manifest: Mapping[str, Any]) -> list[str]:
    return [*FILES, *(_ir_file(number) for number, _ in enumerate(manifest.get("more_shapes", ()), 1))]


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


def _require_replaceable(folder: Path) -> None:
    held = set(os.listdir(folder)) if folder.exists() else set()
    others = held - {MANIFEST, *FILES, "__pycache__"}
    if held and (MANIFEST not in held or not all(map(_LATER_IR.fullmatch, others))):
        raise TtcError("it holds files that are no part of a saved program; choose a new or an empty folder")
    if folder == Path.cwd():
        raise TtcError("it is the working directory, which saving would replace; choose a folder inside it")


def _entry(snapshot: Snapshot, tied: Mapping[str, str]) -> dict[str, Any]:
    """What the manifest says of one shape."""
    entry = {
        "tensors": list(snapshot.tensors),
        "tied": tied,
        "inputs": list(map(_encode, snapshot.inputs)),
        "arguments": snapshot.arguments,
        "outputs": list(map(_encode, snapshot.outputs)),
        "updated": snapshot.updated,
        "input_tree": snapshot.input_tree,
        "output_tree": snapshot.output_tree,
    }
    if snapshot.keywords:
        entry["keywords"] = snapshot.keywords
    return entry


def _write(folder: Path, snapshots: Sequence[Snapshot], options: Options, alone: Standalone) -> None:
    stored, tied = distinct_tensors(snapshots)
    first, *more = map(_entry, snapshots, tied)
    manifest = {
        "format": 2 if more or snapshots[0].keywords else 1,
        "ttc": version("ttc"),
        "options": {name: getattr(options, name) for name in _OPTIONS},
        **first,
    }
    if more:
        manifest["more_shapes"] = more
    examples: dict[str, torch.Tensor] = {}
    for number, snapshot in enumerate(snapshots):
        (folder / _ir_file(number)).write_bytes(to_text(_portable(snapshot.module)).encode())
        examples |= {example_key(number, i): x for i, x in enumerate(snapshot.inputs) if isinstance(x, torch.Tensor)}
    shapes = [Shape(number, form, source, tied[number]) for number, (form, source) in enumerate(alone)]
    (folder / PYTHON).write_bytes(standalone(shapes, options.chips).encode())
    for name, tensors in ((WEIGHTS, stored), (INPUTS, examples)):
        write_tensors(tensors, folder / name)
        shutil.copymode(folder / IR, folder / name)  # safetensors lets only the owner read it.
    manifest["files"] = {name: _digest(folder / name) for name in _files(manifest)}
    (folder / MANIFEST).write_bytes(json.dumps(manifest | {"sha256": _seal(manifest)}, indent=1).encode() + b"\n")


def write_folder(
    path: str | os.PathLike[str], snapshots: Sequence[Snapshot], options: Options, alone: Standalone
) -> None:
    for snapshot in snapshots:
        require_allowed(snapshot.module)
    try:
        folder = Path(path).resolve()
        _require_replaceable(folder)
        with replacing(folder) as new:
            _write(new, snapshots, options, alone)
    except (OSError, SafetensorError, TtcError) as error:
        raise TtcError(printable(f"cannot save to {path}: {getattr(error, 'strerror', None) or error}")) from None


def _read_manifest(folder: Path) -> dict[str, Any]:
    advice = "Copy or save the program again"
    if not (folder / MANIFEST).is_file():
        raise TtcError(mistaken.explain_path(folder, MANIFEST))
    try:
        with (folder / MANIFEST).open("rb") as file:
            manifest: dict[str, Any] = json.loads(read(file, MANIFEST))
        found = manifest["format"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise TtcError(f"{MANIFEST} is truncated or altered. {advice}") from None
    if isinstance(found, int) and found > FORMAT:
        raise TtcError(f"its format is {found}, and ttc {version('ttc')} reads none newer than {FORMAT}. Upgrade ttc")
    if found not in range(1, FORMAT + 1) or manifest.get("sha256") != _seal(manifest):
        raise TtcError(f"{MANIFEST} is truncated or altered. {advice}")
    for name in _files(manifest):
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
    kind, _, arguments = snapshot.input_tree
    names = {name for name in snapshot.keywords if isinstance(name, str)}
    if kind != "tuple" or not len(names) == len(snapshot.keywords) <= len(arguments):
        raise ValueError("the keywords do not fit the inputs")


def _read(folder: Path) -> tuple[list[Snapshot], dict[str, Any]]:
    manifest = _read_manifest(folder)
    stored, examples = read_tensors(folder / WEIGHTS), read_tensors(folder / INPUTS)
    snapshots = []
    for number, entry in enumerate([manifest, *manifest.get("more_shapes", ())]):
        with (folder / _ir_file(number)).open("rb") as file:
            module = parse(read(file, _ir_file(number)), _ir_file(number))
        require_allowed(module)
        inputs = enumerate(entry["inputs"])
        snapshot = Snapshot(
            module=module,
            tensors={name: stored[entry["tied"].get(name, name)] for name in entry["tensors"]},
            inputs=[examples[example_key(number, i)] if x == {"tensor": True} else _decode(x) for i, x in inputs],
            arguments=entry["arguments"],
            outputs=list(map(_decode, entry["outputs"])),
            updated=entry["updated"],
            input_tree=entry["input_tree"],
            output_tree=entry["output_tree"],
            keywords=entry.get("keywords", []),
        )
        _require_consistent(snapshot)
        snapshots.append(snapshot)
    return snapshots, {name: value for name, value in manifest["options"].items() if name in _OPTIONS}


def read_folder(path: str | os.PathLike[str]) -> tuple[list[Snapshot], dict[str, Any]]:
    """Read a saved program's shapes, and the options that it was compiled with."""
    if not isinstance(path, str | os.PathLike):
        raise TtcError(mistaken.explain_object(path))
    try:
        with torch.inference_mode(False):
            return _read(Path(path))
    except (OSError, TtcError) as error:
        reason = str(error)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, SafetensorError) as error:
        reason = f"ttc did not write it: its files do not fit together ({error!r})"
    raise TtcError(printable(f"cannot load {path}: {reason}"))
