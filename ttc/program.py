"""`ttc.compile`: compile ahead of time, for inference on inputs of fixed shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from ttc.backend import NO_CONTROL_FLOW
from ttc.capture.aot import Runner, capture, find_control_flow
from ttc.capture.importer import NotImportable, import_graph
from ttc.capture.origins import calling_line, origin_of, record_users_frames
from ttc.capture.shapes import Sizes
from ttc.compiler import CompiledGraph
from ttc.dialects.text import to_text
from ttc.errors import OptionError, TtcError
from ttc.fallback import FallbackPolicy
from ttc.options import Options
from ttc.report import Report
from ttc.runtime.devices import open_device


class _Function(torch.nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = lambda *inputs: function(*inputs)


def _signature(value: Any) -> Any:
    """What must stay the same from call to call."""
    return f"a {value.dtype} tensor of shape {list(value.shape)}" if isinstance(value, torch.Tensor) else repr(value)


def _refusal(node: torch.fx.Node, reason: str) -> TtcError:
    advice = 'torch.compile(backend="ttc") can run this graph in PyTorch'
    return TtcError(f"{origin_of(node, calling_line())}: {reason}. {advice}")


class Program:
    """A compiled model. Call it as the model; it reads the model's current weights."""

    def __init__(self, model: Callable[..., Any], example_inputs: tuple[Any, ...], options: Options) -> None:
        self._options, self._device = options, open_device(options.device, options.target)
        module = model if isinstance(model, torch.nn.Module) else _Function(model)
        inputs, self._input_structure = pytree.tree_flatten(example_inputs)
        self._signatures = list(map(_signature, inputs))
        # Export would take a tensor that is given twice for one input.
        copies = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example_inputs)
        with torch.no_grad(), record_users_frames():
            exported = torch.export.export(module, copies, strict=False)
        if node := find_control_flow(exported.graph_module):
            raise _refusal(node, NO_CONTROL_FLOW)
        self._output_structure = exported.call_spec.out_spec

        lifted = [spec for spec in exported.graph_signature.input_specs if spec.kind != InputKind.USER_INPUT]
        self._weights = [_getter(module, exported, spec) for spec in lifted]
        names = {index: str(spec.target) for index, spec in enumerate(lifted)}
        examples = [*(get() for get in self._weights), *pytree.tree_leaves(copies)]
        with torch.no_grad(), tracing(TracingContext(FakeTensorMode(shape_env=ShapeEnv()))):
            graph = exported.graph_module
            self._run = capture(graph, examples, lambda _: names, self._compile, _no_backward, ignore_shape_env=True)

    def _compile(self, graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
        try:
            imported = import_graph(graph, weight_names, Sizes(), calling_line())
        except NotImportable as error:
            raise _refusal(error.node, error.reason) from None
        self._graph = CompiledGraph(imported, self._options, self._device, FallbackPolicy(self._options.fallback))
        return self._graph

    def __call__(self, *inputs: Any) -> Any:
        leaves, structure = pytree.tree_flatten(inputs)
        if structure != self._input_structure:
            raise TtcError(f"the inputs are not nested like the {len(self._signatures)} examples; compile again")
        for position, (leaf, expected) in enumerate(zip(leaves, self._signatures, strict=True)):
            if (found := _signature(leaf)) != expected:
                raise TtcError(f"input {position} was compiled as {expected}, but is {found}; compile again")
        with torch.no_grad():
            outputs = self._run(*(get() for get in self._weights), *leaves)
        return pytree.tree_unflatten(outputs, self._output_structure)

    def ir(self, dialect: str) -> str:
        """The program as imported, "aten", or as emitted, "tt". `ttc-opt` reads both."""
        if dialect not in ("aten", "tt"):
            raise OptionError(f"the dialect must be 'aten' or 'tt', not {dialect!r}")
        return to_text(self._graph.aten if dialect == "aten" else self._graph.tt)

    @property
    def source(self) -> str:
        """The emitted Python, which is what runs."""
        return self._graph.source.text

    @property
    def report(self) -> Report:
        return self._graph.report


def _getter(module: torch.nn.Module, exported: Any, spec: Any) -> Callable[[], torch.Tensor]:
    """Reads a weight afresh, since `load_state_dict(assign=True)` replaces the tensor."""
    if spec.kind not in (InputKind.PARAMETER, InputKind.BUFFER):
        constant = exported.constants[spec.target]
        return lambda: constant
    path, _, name = spec.target.rpartition(".")
    owner = module.get_submodule(path)
    return lambda: getattr(owner, name)


def _no_backward(graph: GraphModule) -> Runner:
    raise TtcError('ttc.compile is for inference; use torch.compile(backend="ttc") for gradients')


def compile(model: Callable[..., Any], example_inputs: tuple[Any, ...], **options: Any) -> Program:
    """Compile a module or function for inputs like the examples. docs/usage.md lists the options."""
    if not callable(model):
        raise TtcError(f"ttc.compile needs a module or a function, not a {type(model).__name__}")
    if not isinstance(example_inputs, tuple):
        raise TtcError(f"example_inputs must be a tuple such as (x,), not a {type(example_inputs).__name__}")
    return Program(model, example_inputs, Options.parse(options))
