"""Finds the user's op, module and source line behind an FX node."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ttc.capture.private import MODULE_TABLES, OpOverload
from ttc.dialects.origin import Origin

_FRAME = re.compile(r'^ *File "(.+)", line (\d+)', re.MULTILINE)
_LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/")
_TRACERS_WRAPPER = ("<string>", 1)  # The file and line of a function that PyTorch generates.
_CONTAINERS = (*MODULE_TABLES, "cell_contents")

Place = tuple[str, int]


def is_users_file(file: str) -> bool:
    return not file.startswith((*_LIBRARIES, "<eval", "<frozen")) and file != contextlib.__file__


def _innermost(frames: list[Place]) -> Place | None:
    return next((frame for frame in reversed(frames) if is_users_file(frame[0])), None)


def _recorded_line(meta: Mapping[str, Any]) -> Place | None:
    """The user's innermost line in the stack trace that a node's metadata holds."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(meta.get("stack_trace") or "")]
    return _innermost([frame for frame in frames if frame != _TRACERS_WRAPPER])


def traced_line() -> Place | None:
    """The user's line of the node that AOTAutograd is tracing now."""
    return _recorded_line(torch.fx.traceback.get_current_meta())


def users_line(frames: traceback.StackSummary) -> Place | None:
    return _innermost([(frame.filename, frame.lineno or 0) for frame in frames])


def calling_line() -> Place:
    """Where the user called the model. It stands in when all of a node's frames are PyTorch's own."""
    return users_line(traceback.extract_stack()) or ("", 0)


def attribute_path(source: str) -> str:
    """`L['self']._modules['fc']._parameters['weight']` becomes `fc.weight`."""
    if not source.startswith(("L[", "G[", "getattr(")):
        return source
    if ".cell_contents" in source:  # A loop's body finds the model in a closure, and the path starts there.
        source = source[source.rindex(".cell_contents") :]
    parts = [quoted or plain for quoted, plain in re.findall(r"'([^']*)'|[.\[](\w+)", source)]
    if len(parts) > 1:
        del parts[0]  # The variable that holds the model.
    return ".".join(part for part in parts if part not in _CONTAINERS)


def origin_of(node: torch.fx.Node, caller: Place) -> Origin:
    op = node.meta.get("original_aten") or node.target
    name = str(op) if isinstance(op, OpOverload) else getattr(op, "__name__", str(op))
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    module = attribute_path(modules[-1]) if modules else ""
    file, line = _recorded_line(node.meta) or caller
    return Origin(name.removesuffix(".default"), "" if module == "self" else module, file, line)
