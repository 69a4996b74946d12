"""The `torch.compile` backend.

It compiles on the first call, so that its errors reach the user as they are and not wrapped in Dynamo's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch.fx import GraphModule

from ttc.capture.aot import Runner, capture
from ttc.capture.importer import NotImportable
from ttc.capture.origins import attribute_path, calling_line, origin_of
from ttc.compiler import CompiledGraph
from ttc.errors import OptionError, TtcError
from ttc.fallback import FallbackPolicy
from ttc.options import Options
from ttc.report import Fallback
from ttc.runtime.device_tensor import on_host
from ttc.runtime.devices import open_device
from ttc.specializations import Specializations


class _Compilation:
    """What the forward and backward graphs of one Dynamo graph share."""

    def __init__(self, options: Options) -> None:
        self.options, self.caller = options, calling_line()
        self.device, self.policy = open_device(options.device, options.target), FallbackPolicy(options.fallback)

    def in_pytorch(self, graph: GraphModule, fallback: Fallback, what: str = "its whole graph") -> Runner:
        def run(args: Sequence[Any]) -> Any:
            self.policy.notify(fallback, what)
            return graph(*map(on_host, args))

        return run

    def forward(self, graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
        def refuse(error: NotImportable) -> Runner:
            return self.in_pytorch(graph, Fallback(**vars(origin_of(error.node, self.caller)), reason=error.reason))

        compile = partial(CompiledGraph, options=self.options, device=self.device, policy=self.policy)
        return Specializations(graph, weight_names, self.caller, compile, refuse)

    def backward(self, graph: GraphModule) -> Runner:
        fallback = Fallback("the backward pass of the call", "", *self.caller, "ttc does not compile backward graphs")
        return self.in_pytorch(graph, fallback, "it")


def _parse(options: Mapping[str, Any] | None, mode: str | None) -> Options:
    if mode not in (None, "default", "reduce-overhead"):
        raise OptionError(f"ttc does not support mode={mode!r}; the valid values are 'default', 'reduce-overhead'")
    return Options.parse({"trace": mode == "reduce-overhead", **(options or {})})


def backend(
    graph: GraphModule, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    sources = [getattr(node, "_dynamo_source", None) for node in graph.graph.find_nodes(op="placeholder")]
    names = {index: attribute_path(source.name) for index, source in enumerate(sources) if source}

    def weight_names(static: Sequence[int]) -> dict[int, str]:
        return {index: names.get(index) or "weight" for index in static}

    try:
        compilation = _Compilation(_parse(options, mode))
        return capture(graph, examples, weight_names, compilation.forward, compilation.backward)
    except TtcError as error:
        return _raiser(error)


def _raiser(error: TtcError) -> Callable[..., Any]:
    def fail(*_: Any) -> None:
        raise type(error)(*error.args)

    return fail
