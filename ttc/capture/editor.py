"""Adds nodes to a graph that AOTAutograd has traced, each with the fake value that later steps rely on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_arg

from ttc.capture.decompositions import current_decompositions
from ttc.capture.private import detect_fake_mode, enable_python_dispatcher, pytree
from ttc.capture.storage import dry_run

_OF_THE_VALUE = ("val", "tensor_meta", "unbacked_bindings", "eager_input_vals")


def example(node: Any) -> Any:
    """A node's fake value. Any other argument is its own."""
    return node.meta.get("val") if isinstance(node, Node) else node


def graph_modules(graph: GraphModule) -> list[GraphModule]:
    """A graph and its regions, at any depth."""
    return [part for part in graph.modules() if isinstance(part, GraphModule)]


class Editor:
    """New nodes stand in front of `place`, and take its source line and its side of the joint graph."""

    place: Node

    def __init__(self, module: GraphModule) -> None:
        self.graph = module.graph
        self.added: list[Node] = []
        self._mode = detect_fake_mode(list(map(example, self.graph.nodes)))
        self._decompositions = current_decompositions()

    def _add(self, target: Any, args: Any, kwargs: Any, value: Any) -> Node:
        with self.graph.inserting_before(self.place):
            node: Node = self.graph.call_function(target, tuple(args), dict(kwargs))
        node.meta = {key: item for key, item in self.place.meta.items() if key not in _OF_THE_VALUE} | {"val": value}
        self.added.append(node)
        return node

    def call(self, target: Any, /, *args: Any, **kwargs: Any) -> Node:
        """Add one op as it is."""
        fake_args, fake_kwargs = map_arg((args, kwargs), example)
        with dry_run(self._mode), enable_python_dispatcher():
            return self._add(target, args, kwargs, target(*fake_args, **fake_kwargs))

    def trace(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Add the ops that `function` calls, decomposed, and give the node of its result."""
        leaves, structure = pytree.tree_flatten(args)
        inputs = [leaf for leaf in leaves if isinstance(leaf, Node)]

        def of_inputs(*values: Any) -> Any:
            given = iter(values)
            filled = [next(given) if isinstance(leaf, Node) else leaf for leaf in leaves]
            return function(*pytree.tree_unflatten(filled, structure))

        with dry_run(self._mode), enable_python_dispatcher():
            traced = make_fx(of_inputs, self._decompositions)(*map(example, inputs)).graph
        copies = dict(zip(traced.find_nodes(op="placeholder"), inputs, strict=True))
        for node in traced.nodes:
            if node.op == "call_function":
                new_args, new_kwargs = map_arg((node.args, node.kwargs), copies.__getitem__)
                copies[node] = self._add(node.target, new_args, new_kwargs, example(node))
        return map_arg(traced.output_node().args[0], copies.__getitem__)
