"""The `torch.compile` backend.

It compiles on the first call, so that its errors reach the user as they are and not wrapped in Dynamo's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.fx import GraphModule

from ttc.capture.aot import Runner, capture, find_control_flow
from ttc.capture.importer import NotImportable, import_graph
from ttc.capture.origins import attribute_path, calling_line, origin_of
from ttc.capture.shapes import Sizes, Symbols
from ttc.compiler import CompiledGraph
from ttc.errors import OptionError, TtcError
from ttc.fallback import FallbackPolicy
from ttc.options import Options
from ttc.report import Fallback
from ttc.runtime.devices import open_device

SHAPES_PER_GRAPH = 8  # A graph with symbolic sizes is compiled for each shape, and keeps the latest.
NO_CONTROL_FLOW = "ttc does not compile control flow"


class _Compilation:
    """What the forward and backward graphs of one Dynamo graph share."""

    def __init__(self, options: Options) -> None:
        self.options, self.caller = options, calling_line()
        self.device, self.policy = open_device(options.device, options.target), FallbackPolicy(options.fallback)

    def in_pytorch(self, graph: GraphModule, fallback: Fallback, what: str = "its whole graph") -> Runner:
        def run(args: Sequence[Any]) -> Any:
            self.policy.notify(fallback, what)
            return graph(*args)

        return run

    def blame(self, node: torch.fx.Node, reason: str) -> Fallback:
        return Fallback(**vars(origin_of(node, self.caller)), reason=reason)

    def forward(self, graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
        symbols = Symbols([node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")])

        @lru_cache(SHAPES_PER_GRAPH)
        def specialize(sizes: Sizes) -> Runner:
            try:
                imported = import_graph(graph, weight_names, sizes, self.caller)
            except NotImportable as error:
                return self.in_pytorch(graph, self.blame(error.node, error.reason))
            return CompiledGraph(imported, self.options, self.device, self.policy)

        return lambda args: specialize(symbols.read(args))(args)

    def backward(self, graph: GraphModule) -> Runner:
        fallback = Fallback("the backward pass of the call", "", *self.caller, "ttc does not compile backward graphs")
        return self.in_pytorch(graph, fallback, "it")


def _parse(options: Mapping[str, Any] | None, mode: str | None) -> Options:
    if mode not in (None, "default"):
        raise OptionError(f"ttc does not support mode={mode!r}; the valid value is 'default'")
    return Options.parse(options or {})


def backend(
    graph: GraphModule, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    try:
        compilation = _Compilation(_parse(options, mode))
    except TtcError as error:
        return _raiser(error)
    if node := find_control_flow(graph):
        run = compilation.in_pytorch(graph, compilation.blame(node, NO_CONTROL_FLOW))
        return lambda *args: run(args)
    sources = [getattr(node, "_dynamo_source", None) for node in graph.graph.find_nodes(op="placeholder")]
    names = {index: attribute_path(source.name) for index, source in enumerate(sources) if source}

    def weight_names(static: Sequence[int]) -> dict[int, str]:
        return {index: names.get(index, "weight") for index in static}

    return capture(graph, examples, weight_names, compilation.forward, compilation.backward)


def _raiser(error: TtcError) -> Callable[..., Any]:
    def fail(*_: Any) -> None:
        raise type(error)(*error.args)

    return fail
