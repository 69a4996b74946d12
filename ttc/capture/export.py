"""Traces a module or function with torch.export, for `ttc.compile`."""

from __future__ import annotations

import re
import traceback
import unittest.mock
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._dynamo.exc import UncapturedHigherOrderOpError
from torch._guards import detect_fake_mode
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from ttc.capture.origins import calling_line, record_users_frames, users_line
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
    # Export replaces these builtins. Dynamo, which traces loops and branches for it, would then take max for min.
    builtins = unittest.mock.patch.multiple(torch._dynamo.variables.builtin, create=True, min=min, max=max)
    try:
        with torch.no_grad(), record_users_frames(), torch.fx.traceback.preserve_node_meta(), builtins:
            return torch.export.export(module, inputs, strict=False)
    except Exception as error:
        file, line = users_line(traceback.extract_tb(error.__traceback__)) or calling_line()
        reason, advice = _gist(error), "Change that"
        if not isinstance(error, UncapturedHigherOrderOpError):
            advice += ', or use torch.compile(backend="ttc"), which takes more models'
        raise TtcError(f"torch.export cannot trace {file}:{line}: {reason}. {advice}") from error


def _reader(module: torch.nn.Module, path: str, constants: dict[str, Any]) -> Callable[[], torch.Tensor]:
    """Looks a weight up on each call, since it may be replaced. A tensor that a function closes over has no path."""
    try:
        attrgetter(path)(module)
    except AttributeError:
        constant = constants[path]
        return lambda: constant
    return partial(attrgetter(path), module)


class Exported:
    """`graph` takes the weights, in order, and then the flat inputs."""

    def __init__(self, model: Callable[..., Any], example_inputs: tuple[Any, ...]) -> None:
        module = model if isinstance(model, torch.nn.Module) else _Function(model)
        # Export would take a tensor that is given twice for one input.
        copies = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example_inputs)
        exported = _export(module, copies)
        self.graph, self.output_structure = exported.graph_module, exported.call_spec.out_spec
        for region in self.graph.modules():  # AOTAutograd would take a region's constants for the model's buffers.
            vars(region).update(region._buffers)
            region._buffers.clear()
        mode = detect_fake_mode([node.meta.get("val") for node in self.graph.graph.nodes])
        self.shape_env = mode.shape_env if mode else ShapeEnv()  # It knows the numbers that depend on the data.
        self.inputs, self.input_structure = pytree.tree_flatten(copies)
        paths = [str(spec.target) for spec in exported.graph_signature.input_specs if spec.kind != InputKind.USER_INPUT]
        self.weights = {path: _reader(module, path, exported.constants) for path in paths}
        self._modes = [(part, part.training) for part in module.modules()]

    def switched_mode(self) -> bool:
        return any(part.training != was_training for part, was_training in self._modes)
