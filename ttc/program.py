"""`ttc.compile`: compile ahead of time, for inference on inputs of fixed shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, cast

import torch
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from ttc.capture.aot import Runner, capture, mutated_arguments
from ttc.capture.export import Exported
from ttc.capture.importer import NotImportable
from ttc.capture.origins import calling_line, origin_of
from ttc.capture.shapes import Sizes
from ttc.compiler import CompiledGraph
from ttc.dialects.text import to_text
from ttc.errors import OptionError, TtcError
from ttc.fallback import FallbackPolicy
from ttc.options import Options
from ttc.report import Report
from ttc.runtime.devices import open_device
from ttc.specializations import Specializations
from ttc.storage import storage_id

Signature = tuple[torch.dtype, torch.Size] | str

_TENSOR_SIGNATURE: Callable[[torch.Tensor], Signature] = attrgetter("dtype", "shape")


def _signature(value: Any) -> Signature:
    """What must stay the same from call to call."""
    return _TENSOR_SIGNATURE(value) if isinstance(value, torch.Tensor) else repr(value)


def _describe(signature: Signature) -> str:
    return signature if isinstance(signature, str) else f"a {signature[0]} tensor of shape {list(signature[1])}"


def _with_stride(value: Any, stride: tuple[int, ...] | None) -> Any:
    """The graph's views hold only for the examples' strides."""
    if stride is None or value.stride() == stride:
        return value
    return value.new_empty_strided(value.shape, stride).copy_(value)


def _refuse(error: NotImportable) -> Runner:
    advice = 'torch.compile(backend="ttc") can run this graph in PyTorch'
    raise TtcError(f"{origin_of(error.node, calling_line())}: {error.reason}. {advice}") from None


class Program:
    """A compiled model. Call it as the model; it reads the model's current weights."""

    def __init__(self, model: Callable[..., Any], example_inputs: tuple[Any, ...], options: Options) -> None:
        self._options, self._device = options, open_device(options.device, options.target)
        self._model = Exported(model, example_inputs)
        names = dict(enumerate(self._model.weights.paths))
        examples = [*self._model.weights(), *self._model.inputs]
        self._labels = [f"the weight {name}" for name in names.values()]
        self._labels += (f"input {position}" for position in range(len(self._model.inputs)))
        self._signatures = list(map(_signature, examples))
        self._strides = [x.stride() if isinstance(x, torch.Tensor) else None for x in self._model.inputs]
        with torch.no_grad(), tracing(TracingContext(FakeTensorMode(shape_env=self._model.shape_env))):
            graph = self._model.graph
            self._run = capture(graph, examples, lambda _: names, self._compile, _no_backward, ignore_shape_env=True)
        given = (*examples[: len(names)], *pytree.tree_leaves(example_inputs))
        compiled = self._specializations.get(Sizes(), self._specializations.on_device(given))
        self._graph = cast(CompiledGraph, compiled)

    def _compile(self, graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
        policy = FallbackPolicy(self._options.fallback)
        compile = partial(CompiledGraph, options=self._options, device=self._device, policy=policy)
        self._mutated = mutated_arguments()
        self._specializations = Specializations(graph, weight_names, calling_line(), compile, _refuse)
        return self._specializations

    def _check(self, args: Sequence[Any]) -> None:
        if self._model.switched_mode():
            raise TtcError("the model has switched between train() and eval() since it was compiled; compile again")
        count = len(self._labels) - len(self._strides)
        signatures = [*map(_TENSOR_SIGNATURE, args[:count]), *map(_signature, args[count:])]
        for label, found, expected in zip(self._labels, signatures, self._signatures, strict=True):
            if found != expected:
                raise TtcError(
                    f"{label} was compiled as {_describe(expected)}, but is {_describe(found)}; compile again"
                )
        for changed in self._mutated:
            for other, arg in enumerate(args):
                if other != changed and isinstance(arg, torch.Tensor) and storage_id(arg) == storage_id(args[changed]):
                    pair = f"{self._labels[changed]}, which shares its storage with {self._labels[other]}"
                    raise TtcError(f"the model changes {pair}; pass a clone, or use torch.compile")

    @torch.no_grad()
    def __call__(self, *inputs: Any) -> Any:
        leaves, structure = pytree.tree_flatten(inputs)
        if structure != self._model.input_structure:
            raise TtcError("the inputs are not nested like the examples, with keys in the same order; compile again")
        weights = self._model.weights()
        given = weights + leaves
        self._check(given)
        args = weights + list(map(_with_stride, leaves, self._strides))
        outputs = self._run(*args)
        for changed in self._mutated:
            if args[changed] is not given[changed]:
                given[changed].copy_(args[changed])
        return pytree.tree_unflatten(outputs, self._model.output_structure)

    def ir(self, dialect: str) -> str:
        """The program as imported, "aten", or as emitted, "tt". `ttc-opt` reads both."""
        if dialect not in ("aten", "tt"):
            raise OptionError(f"the dialect must be 'aten' or 'tt', not {dialect!r}")
        return to_text(self._graph.build.aten if dialect == "aten" else self._graph.build.tt)

    @property
    def source(self) -> str:
        """The emitted Python, which is what runs."""
        return self._graph.build.source.text

    @property
    def report(self) -> Report:
        return self._graph.build.report


def _no_backward(graph: GraphModule) -> Runner:
    raise TtcError('ttc.compile is for inference; use torch.compile(backend="ttc") for gradients')


def compile(model: Callable[..., Any], example_inputs: tuple[Any, ...], **options: Any) -> Program:
    """Compile a module or function for inputs like the examples. docs/usage.md lists the options."""
    if not callable(model):
        raise TtcError(f"ttc.compile needs a module or a function, not a {type(model).__name__}")
    if not isinstance(example_inputs, tuple):
        raise TtcError(f"example_inputs must be a tuple such as (x,), not a {type(example_inputs).__name__}")
    return Program(model, example_inputs, Options.parse(options))
