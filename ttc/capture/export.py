"""Traces a module or function with torch.export, for `ttc.compile`."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable
from operator import attrgetter, is_
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ttc.capture.origins import calling_line, users_line
from ttc.capture.patches import export_patches
from ttc.capture.private import (
    MODULE_TABLES,
    UncapturedHigherOrderOpError,
    detect_fake_mode,
    make_buffers_plain_attributes,
    pytree,
)
from ttc.errors import TtcError


class _Function(torch.nn.Module):
    """A function as a module, since torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = lambda *inputs: function(*inputs)


def _reason(error: Exception) -> str:
    """The one sentence of a tracer's error that says what went wrong."""
    text = str(error).strip()
    # Dynamo's errors have a line "Explanation: ...". Others give the reason on the line after one that ends in a colon.
    found = re.search(r"Explanation: (.*)", text) or re.match(r"(.*:\n.*?)(, where lhs|\n|$)", text)
    reason = found[1] if found else text.partition("\n")[0]
    return " ".join(reason.split()).rstrip(".")


def _export(module: torch.nn.Module, inputs: tuple[Any, ...]) -> torch.export.ExportedProgram:
    try:
        with torch.no_grad(), export_patches(), torch.fx.traceback.preserve_node_meta():
            return torch.export.export(module, inputs, strict=False)
    except Exception as error:
        file, line = users_line(traceback.extract_tb(error.__traceback__)) or calling_line()
        advice = "Change that"
        if not isinstance(error, UncapturedHigherOrderOpError):
            advice += ', or use torch.compile(backend="ttc"), which takes more models'
        raise TtcError(f"torch.export cannot trace {file}:{line}: {_reason(error)}. {advice}") from error


class Weights:
    """A module's current weights, by path. Any of them may be replaced, and so may a module on the way to it."""

    def __init__(self, module: torch.nn.Module, paths: list[str], constants: dict[str, Any]) -> None:
        self.paths, self._module, self._constants = paths, module, constants
        self._find()

    def _find(self) -> None:
        """Look the weights up, and note each dictionary entry on the way. Checking those is ten times faster."""
        passed: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self._found: list[torch.Tensor] = []
        for path in self.paths:
            value: Any = self._module
            try:
                for name in path.split("."):
                    own = vars(value)
                    tables = (own, *(own.get(kind, {}) for kind in MODULE_TABLES))
                    table: dict[str, Any] = next((x for x in tables if name in x), {})
                    value = getattr(value, name)
                    passed[id(table), name] = table, name, value
            except (AttributeError, TypeError):
                value = self._constants[path]  # A tensor that a function closes over has no path.
            self._found.append(value)
        self._tables = [table for table, _, _ in passed.values()]
        self._names = [name for _, name, _ in passed.values()]
        self._entries = [entry for _, _, entry in passed.values()]

    def __call__(self) -> list[torch.Tensor]:
        entries_now = map(dict.get, self._tables, self._names)  # This runs on each call, and `map` keeps it in C.
        if not all(map(is_, entries_now, self._entries)):
            self._find()
        return self._found


class Exported:
    """A model as torch.export has traced it. `graph` takes the weights, in order, and then the flat inputs."""

    def __init__(self, model: Callable[..., Any], example_inputs: tuple[Any, ...]) -> None:
        module = model if isinstance(model, torch.nn.Module) else _Function(model)
        # Export would merge two inputs that are the same tensor.
        copies = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example_inputs)
        exported = _export(module, copies)
        self.graph, self.output_structure = exported.graph_module, exported.call_spec.out_spec
        for region in self.graph.modules():  # AOTAutograd would take a region's constants for the model's buffers.
            make_buffers_plain_attributes(region)
        mode = detect_fake_mode([node.meta.get("val") for node in self.graph.graph.nodes])
        self.shape_env = mode.shape_env if mode else ShapeEnv()  # It knows the numbers that depend on the data.
        self.inputs, self.input_structure = pytree.tree_flatten(copies)
        paths = [str(spec.target) for spec in exported.graph_signature.input_specs if spec.kind != InputKind.USER_INPUT]
        self.weights = Weights(module, paths, exported.constants)
        self._submodules = list(module.modules())
        self._modes = list(map(attrgetter("training"), self._submodules))

    def switched_mode(self) -> bool:
        """Whether `train()` or `eval()` has changed the mode of any submodule since the trace."""
        return self._modes != list(map(attrgetter("training"), self._submodules))
