"""Finds the user's op, module and source line behind an FX node."""

from __future__ import annotations

import contextlib
import re
import traceback
import unittest.mock
from pathlib import Path

import torch

from ttc.dialects.origin import Origin

_FRAME = re.compile(r'^ *File "(.+)", line (\d+)', re.MULTILINE)
_LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/")
_TRACERS_WRAPPER = ("<string>", 1)
_CONTAINERS = ("_modules", "_parameters", "_buffers", "cell_contents")

Place = tuple[str, int]


def _is_users(file: str) -> bool:
    return not file.startswith((*_LIBRARIES, "<eval", "<frozen")) and file != contextlib.__file__


def _innermost(frames: list[Place]) -> Place | None:
    return next((frame for frame in reversed(frames) if _is_users(frame[0])), None)


def record_users_frames() -> contextlib.AbstractContextManager[object]:
    """On its own, torch.export records only the frames of functions named `forward`."""

    def keep(_: object, frames: traceback.StackSummary) -> traceback.StackSummary:
        return traceback.StackSummary.from_list([frame for frame in frames if _is_users(frame.filename)][-1:])

    return unittest.mock.patch.object(torch.fx.proxy.TracerBase, "_filter_traceback_frames", keep)


def users_line(frames: traceback.StackSummary) -> Place | None:
    return _innermost([(frame.filename, frame.lineno or 0) for frame in frames])


def calling_line() -> Place:
    """Where the user called the model. It stands in when all of a node's frames are PyTorch's own."""
    return users_line(traceback.extract_stack()) or ("", 0)


def attribute_path(source: str) -> str:
    """`L['self']._modules['fc']._parameters['weight']` becomes `fc.weight`."""
    if not source.startswith(("L[", "G[", "getattr(")):
        return source
    source = source[max(source.rfind(".cell_contents"), 0) :]  # A loop's body finds the model in a closure.
    parts = [quoted or plain for quoted, plain in re.findall(r"'([^']*)'|[.\[](\w+)", source)]
    return ".".join(part for part in parts[1:] or parts if part not in _CONTAINERS)


def origin_of(node: torch.fx.Node, caller: Place) -> Origin:
    op = node.meta.get("original_aten") or node.target
    name = str(op) if isinstance(op, torch._ops.OpOverload) else getattr(op, "__name__", str(op))
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    frames = [frame for frame in frames if frame != _TRACERS_WRAPPER]
    module = attribute_path(modules[-1]) if modules else ""
    return Origin(name.removesuffix(".default"), "" if module == "self" else module, *(_innermost(frames) or caller))
