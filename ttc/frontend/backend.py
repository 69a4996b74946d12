"""The `torch.compile` backend.

It compiles on the first call, so that its errors reach the user as they are and not wrapped in Dynamo's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.fx import GraphModule

from ttc.capture.aot import Runner, capture
from ttc.capture.imported import NotImportable
from ttc.capture.origins import Place, attribute_path, calling_line, origin_of
from ttc.capture.patches import try_oldest_graphs_first
from ttc.capture.private import current_torch_compile, dynamo_source
from ttc.capture.registry import compile_again_if_postponed, note_torch_compile
from ttc.capture.shapes import Symbols
from ttc.dialects.forms import Form, Role
from ttc.driver.compiler import CompiledGraph
from ttc.driver.fallback import FallbackPolicy
from ttc.driver.options import Options
from ttc.driver.recompiles import Warned
from ttc.driver.report import Fallback
from ttc.driver.specializations import Specializations
from ttc.errors import OptionError, TtcError
from ttc.installed import load_plugins
from ttc.runtime.device_tensor import on_host, stays_on_device
from ttc.runtime.devices import open_device
from ttc.runtime.interrupts import INTERRUPTS

_warned: WeakKeyDictionary[object, Warned] = WeakKeyDictionary()  # For each call of `torch.compile`.


def _in_pytorch(graph: Callable[..., Any], caller: Place, policy: FallbackPolicy, error: NotImportable) -> Runner:
    """A whole graph that falls back."""
    fallback = Fallback(**vars(origin_of(error.node, caller)), reason=error.reason)

    def run(*args: Any) -> Any:
        policy.notify(fallback, "its whole graph")
        return graph(*args)

    return run


def _with_zeros(graph: GraphModule, args: Sequence[Any]) -> list[Any]:
    """The arguments, with zeros for each gradient that is absent."""
    examples = [node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")]
    sizes = Symbols(examples).read(args)
    pairs = zip(args, examples, strict=True)
    return [
        torch.zeros(sizes.each(y.shape), dtype=y.dtype) if x is None and torch.is_tensor(y) else x for x, y in pairs
    ]


def _compiler(options: Options) -> Callable[[GraphModule, Mapping[int, str]], Runner]:
    """Make the function that compiles the forward and the backward graph of one Dynamo graph."""
    caller, policy = calling_line(), FallbackPolicy(options.fallback)
    device = open_device(options.device, options.target, options.chips)
    compile = partial(CompiledGraph, options=options, device=device, policy=policy)
    owner = current_torch_compile()
    warned = Warned() if owner is None else _warned.setdefault(owner, Warned())

    def specializations(graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
        fall_back = partial(_in_pytorch, lambda args: graph(*map(on_host, _with_zeros(graph, args))), caller, policy)
        return Specializations(graph, weight_names, caller, compile, fall_back, warned)

    return specializations


def _refuse_create_graph(*_: object) -> None:
    if torch.is_grad_enabled():
        file, line = calling_line()
        rule = "ttc has no gradients of gradients, which create_graph=True asks for"
        raise TtcError(f"the backward pass at {file}:{line}: {rule}. Run that part of the model without ttc")


def _once_differentiable(run: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse `create_graph=True`. PyTorch notices it only for some graphs, and for the others leaves terms out.

    https://github.com/pytorch/pytorch/issues/181581
    """

    def call(*args: Any) -> Any:
        results = run(*args)
        if not torch.is_grad_enabled():
            return results
        for step in {getattr(result, "grad_fn", None) for result in results}:
            while step and "View" in step.name():  # Go from a view of a result to the result.
                step = step.next_functions[0][0]
            if step and step.name() == "CompiledFunctionBackward":
                step.register_prehook(_refuse_create_graph)
                step.set_materialize_grads(False)  # An output without a gradient gets None, and no zeros to upload.
        return results

    return call


def _gradient_forms(examples: Sequence[Any]) -> dict[int, Form]:
    """The gradient of what is on the device stays there, and a parameter's has the parameter's form."""
    forms = {index: x.form() for index, x in enumerate(examples) if stays_on_device(x) and x.requires_grad}
    if torch.distributed.is_available() and torch.distributed.is_initialized():  # DDP reads a gradient's memory.
        forms = {index: form for index, form in forms.items() if form.role != Role.TRAINED}
    return {index: form if form.role == Role.TRAINED else Form(Role.PASSED) for index, form in forms.items()}


def parse_options(options: Mapping[str, Any] | None = None, mode: str | None = None) -> Options:
    if mode not in (None, "default", "reduce-overhead"):
        raise OptionError(f"ttc does not support mode={mode!r}; the valid values are 'default', 'reduce-overhead'")
    return Options.parse({"trace": mode == "reduce-overhead", **(options or {})})


def backend(
    graph: GraphModule, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    try_oldest_graphs_first()
    sources = map(dynamo_source, graph.graph.find_nodes(op="placeholder"))
    names = {index: attribute_path(source) for index, source in enumerate(sources) if source}

    def weight_names(static: Sequence[int]) -> dict[int, str]:
        return {index: names.get(index) or "weight" for index in static}

    try:
        parsed = parse_options(options, mode)
        run = _once_differentiable(capture(graph, examples, weight_names, _compiler(parsed), _gradient_forms(examples)))
    except NotImportable as error:  # AOTAutograd cannot trace it. Dynamo's own graph updates its arguments itself.
        run = _in_pytorch(graph, calling_line(), FallbackPolicy(parsed.fallback), error)
    except TtcError as error:
        run = _raise_when_called(error)

    def call(*args: Any) -> Any:
        compile_again_if_postponed()
        with INTERRUPTS:
            return run(*args)

    return call


def _raise_when_called(error: TtcError) -> Callable[..., Any]:
    """A stand-in for the compiled graph, which raises the error outside Dynamo."""

    def fail(*_: Any) -> None:
        raise type(error)(*error.args)

    return fail


# `torch.compile` imports this module when it is given the backend, which is in time for plug-ins to shape the first
# trace. It never calls the backend for a function in which Dynamo traces no op, and yet that function too has to
# compile again once its ops have formulas.
load_plugins()
note_torch_compile()
