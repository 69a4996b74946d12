"""Traces a module or function with torch.export, for `ttc.compile`."""

from __future__ import annotations

import inspect
import re
import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ttc.capture.attributes import Holdings, attributes_of, describe, modules_of, roots_of
from ttc.capture.origins import calling_line, users_line
from ttc.capture.patches import export_patches
from ttc.capture.private import UncapturedHigherOrderOpError, detect_fake_mode, make_buffers_plain_attributes, pytree
from ttc.capture.state import export_without_losing_state
from ttc.capture.storage import view_of
from ttc.errors import TtcError


class Inputs(NamedTuple):
    """The arguments of one call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def flatten(self) -> tuple[list[Any], pytree.TreeSpec]:
        """The leaves, and how they are nested in one tuple that ends with the keywords' values."""
        leaves, structure = pytree.tree_flatten((*self.args, *self.kwargs.values()))
        return leaves, structure

    @classmethod
    def unflatten(cls, leaves: Sequence[Any], structure: pytree.TreeSpec, keywords: Sequence[str]) -> Inputs:
        values = pytree.tree_unflatten(leaves, structure)
        count = len(values) - len(keywords)
        return cls(values[:count], dict(zip(keywords, values[count:], strict=True)))


class _Function(torch.nn.Module):
    """A function as a module, since torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = lambda *inputs, **kwargs: function(*inputs, **kwargs)


def module_of(exported: torch.export.ExportedProgram) -> torch.nn.Module:
    """An exported program as a module that can be traced again. Its ops keep their modules and source lines."""
    module: torch.nn.Module = exported.module()
    for region in module.modules():
        if isinstance(region, torch.fx.GraphModule):
            # `torch.tensor(...)` leaves one behind, whose operand a second trace takes for a view.
            for node in region.graph.find_nodes(op="call_function", target=torch.ops.aten.detach_.default):
                node.target = torch.ops.aten.detach.default
            region.recompile()
    return module


def _reason(error: Exception) -> str:
    """The one sentence of a tracer's error that says what went wrong."""
    text = str(error).strip()
    # Dynamo's errors have a line "Explanation: ...". Others give the reason on the line after one that ends in a colon.
    found = re.search(r"Explanation: (.*)", text) or re.match(r"(.*:\n.*?)(, where lhs|\n|$)", text)
    reason = found[1] if found else text.partition("\n")[0]
    return " ".join(reason.split()).rstrip(".")


def _export(module: torch.nn.Module, inputs: Inputs) -> torch.export.ExportedProgram:
    try:
        inspect.signature(module.forward).bind(*inputs.args, **inputs.kwargs)
    except TypeError as error:
        raise TtcError(f"the example inputs do not fit {type(module).__name__}.forward: {error}") from None
    try:
        with torch.no_grad(), export_patches(), torch.fx.traceback.preserve_node_meta():
            return torch.export.export(module, inputs.args, inputs.kwargs, strict=False)
    except TtcError:
        raise
    except Exception as error:
        if isinstance(module, torch.fx.GraphModule) and str(error).startswith("Guard failed: "):
            needed = _reason(error).removeprefix("Guard failed: ")
            advice = "Export it with dynamic_shapes, or give ttc.compile the model itself"
            raise TtcError(f"the exported program does not take these inputs: it needs {needed}. {advice}") from None
        file, line = users_line(traceback.extract_tb(error.__traceback__)) or calling_line()
        advice = "Change that"
        if not isinstance(error, UncapturedHigherOrderOpError):
            advice += ', or use torch.compile(backend="ttc"), which takes more models'
        raise TtcError(f"torch.export cannot trace {file}:{line}: {_reason(error)}. {advice}") from error


class Exported:
    """A model as torch.export has traced it. `graph` takes the weights, in order, and then the flat inputs.

    `known` has the weights of other traces of the model, so that all of them use one object for one weight.
    """

    def __init__(self, model: Callable[..., Any], example: Inputs, known: Iterable[torch.Tensor | None]) -> None:
        self.model, self._roots = model, roots_of(model)
        self._root = root = model if isinstance(model, torch.nn.Module) else _Function(model)
        # Export would merge two inputs that are the same tensor.
        self.example = copies = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example)
        exported, self._written = export_without_losing_state(root, self._modules_now(), partial(_export, root, copies))
        self.graph, self.output_structure = exported.graph_module, exported.call_spec.out_spec
        for region in self.graph.modules():  # AOTAutograd would take a region's constants for the model's buffers.
            make_buffers_plain_attributes(region)
        mode = detect_fake_mode([node.meta.get("val") for node in self.graph.graph.nodes])
        self.shape_env = mode.shape_env if mode else ShapeEnv()  # It knows the numbers that depend on the data.
        self.paths = [str(x.target) for x in exported.graph_signature.input_specs if x.kind != InputKind.USER_INPUT]
        # Each export makes a new alias of a parameter that a function closes over.
        aliases = {view_of(x): x for x in known if torch.is_tensor(x)}
        constants = exported.constants.items()
        self._constants = {path: aliases.get(view_of(x), x) if torch.is_tensor(x) else x for path, x in constants}
        self._modes = weakref.WeakKeyDictionary({module: module.training for module in root.modules()})
        self._holdings, self._as_traced = Holdings(self._modules_now()), self._look_again()
        self._is_current = True

    def _modules_now(self) -> list[torch.nn.Module]:
        return modules_of(self._roots)

    def _weight(self, path: str) -> Any:
        try:
            return attrgetter(path)(self._root)
        except AttributeError:  # A tensor that a function closes over has no path. Nor has one that is gone.
            return self._constants.get(path)

    def _look_again(self) -> list[dict[str, object]]:
        """Find the weights, and describe the model. Another tensor or module in the same place makes no difference."""
        self.weights: list[torch.Tensor] = list(map(self._weight, self.paths))
        modules = self._modules_now()
        places = {id(x): place for place, x in enumerate((*self.weights, *modules))}

        def identify(x: object) -> object:
            # Of a parameter that has no path, export keeps only the data. So its place is unknown, but it may be read.
            is_unread = isinstance(x, torch.Tensor) and not isinstance(x, torch.nn.Parameter)
            return places.get(id(x), None if is_unread else (id(x), x))

        # What the model itself assigns is another object after each eager call.
        return [
            {name: describe(x, type if (module, name) in self._written else identify) for name, x in own.items()}
            for module, own in zip(modules, attributes_of(modules), strict=True)
        ]

    def is_still_current(self) -> bool:
        """Whether the trace held when `is_current` last looked, and nothing in the model has been assigned since."""
        return self._is_current and self._holdings.is_untouched()

    def is_current(self) -> bool:
        """Whether the trace still holds for the model. It updates `weights`, with None for one that is gone."""
        if not self._holdings.is_untouched():
            self._holdings = Holdings(self._modules_now())
            self._is_current = self._look_again() == self._as_traced
        return self._is_current

    def names_other_modules(self) -> bool:
        """Whether the model is a function whose variables have since been given other modules."""
        return list(map(id, roots_of(self.model))) != list(map(id, self._roots))

    def switched_mode(self) -> bool:
        """Whether `train()` or `eval()` has changed the mode of any submodule since the trace."""
        return any(module.training != self._modes.get(module, module.training) for module in self._root.modules())
