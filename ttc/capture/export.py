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
    """torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = lambda *inputs: function(*inputs)


def _gist(error: Exception) -> str:
    """Dynamo's errors give their reason further down."""
    text = str(error).strip()
    found = re.search(r"Explanation: (.*)", text) or re.match(r"(.*:\n.*?)(, where lhs|\n|$)", text)
    return " ".join((found[1] if found else text.partition("\n")[0]).split()).rstrip(".")


def _export(module: torch.nn.Module, inputs: tuple[Any, ...]) -> torch.export.ExportedProgram:
    try:
        with torch.no_grad(), export_patches(), torch.fx.traceback.preserve_node_meta():
            return torch.export.export(module, inputs, strict=False)
    except Exception as error:
        file, line = users_line(traceback.extract_tb(error.__traceback__)) or calling_line()
        reason, advice = _gist(error), "Change that"
        if not isinstance(error, UncapturedHigherOrderOpError):
            advice += ', or use torch.compile(backend="ttc"), which takes more models'
        raise TtcError(f"torch.export cannot trace {file}:{line}: {reason}. {advice}") from error


class Weights:
    """A module's current weights, by path. Any of them may be replaced, and so may a module on the way to it."""

    def __init__(self, module: torch.nn.Module, paths: list[str], constants: dict[str, Any]) -> None:
        self.paths, self._module, self._constants = paths, module, constants
        self._find()

    def _find(self) -> None:
        """Note each dictionary entry that is passed. To check those takes a tenth of the time of a new search."""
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
        self._tables, self._names = [x[0] for x in passed.values()], [x[1] for x in passed.values()]
        self._entries = [x[2] for x in passed.values()]

    def __call__(self) -> list[torch.Tensor]:
        if not all(map(is_, map(dict.get, self._tables, self._names), self._entries)):
            self._find()
        return self._found


class Exported:
    """`graph` takes the weights, in order, and then the flat inputs."""

    def __init__(self, model: Callable[..., Any], example_inputs: tuple[Any, ...]) -> None:
        module = model if isinstance(model, torch.nn.Module) else _Function(model)
        # Export would take a tensor that is given twice for one input.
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
        self._parts = list(module.modules())
        self._modes = list(map(attrgetter("training"), self._parts))

    def switched_mode(self) -> bool:
        return self._modes != list(map(attrgetter("training"), self._parts))
