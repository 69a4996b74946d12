"""Imports PyTorch's loops and branches. mutations.py has already turned their updates in place into results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from xdsl.ir import Attribute, Block, Region

from ttc.capture.builder import Builder
from ttc.capture.origins import origin_of
from ttc.capture.private import tree_leaves
from ttc.dialects import aten
from ttc.dialects.control import ControlOp
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.errors import TtcError

Values = Sequence[Any]

_OPS = torch.ops.higher_order


class RegionImporter:
    """`inline` adds a graph's ops to the builder's block, for the given arguments, and gives the graph's results."""

    def __init__(self, builder: Builder, inline: Callable[[GraphModule, Values], Values]) -> None:
        self._builder, self._inline = builder, inline
        # By the node's target. Each takes the node and the values of its arguments.
        self.rules: dict[Any, Callable[..., Values]] = {
            _OPS.cond: self._cond,
            _OPS.while_loop: self._while_loop,
            _OPS.scan: self._scan,
            _OPS.map_impl: self._map,
        }

    def _add(self, node: Node, kind: type[ControlOp], **arguments: Any) -> ControlOp:
        examples = [example for example in tree_leaves(node.meta["val"]) if example is not None]
        types = [self._builder.type_of(node, example) for example in examples]
        return self._builder.add(node, kind.call(arguments, types))

    def _add_region(
        self, node: Node, op: ControlOp, graph: GraphModule, types: Sequence[Attribute], captured: Values
    ) -> None:
        b = self._builder
        outer = b.block
        b.block = Block(arg_types=types)
        results = self._inline(graph, [*b.block.args, *captured])
        b.block.add_op(op.yielding([b.value(node, result) for result in results if result is not None]))
        op.add_region(Region(b.block))
        b.block = outer

    @staticmethod
    def _results(node: Node, op: ControlOp) -> Values:
        """The op's results, with None wherever the node gives None."""
        results = iter(op.results)
        return [None if example is None else next(results) for example in tree_leaves(node.meta["val"])]

    def _cond(self, node: Node, predicate: Any, then: GraphModule, otherwise: GraphModule, operands: Values) -> Values:
        if isinstance(predicate, int):  # The shapes decide it.
            return self._inline(then if predicate else otherwise, operands)
        if dtype_of(predicate) != "i1" or any(size != 1 for size in shape_of(predicate)):
            example = node.all_input_nodes[0].meta["val"]
            found = "a number"
            if torch.is_tensor(example):
                found = f"a {example.dtype} tensor of shape {list(shape_of(predicate))}"
            rule = f"the predicate must be one boolean, but is {found}. Use a comparison, with .any() or .all()"
            raise TtcError(f"{origin_of(node, self._builder.caller)}: {rule}")
        op = self._add(node, aten.CondOp, predicate=predicate)
        for branch in (then, otherwise):
            self._add_region(node, op, branch, (), operands)
        return self._results(node, op)

    def _while_loop(
        self, node: Node, test: GraphModule, body: GraphModule, carries: Values, captured: Values
    ) -> Values:
        op = self._add(node, aten.WhileOp, carries=[self._builder.value(node, carry) for carry in carries])
        for graph in (test, body):
            self._add_region(node, op, graph, op.operand_types, captured)
        return op.results

    def _scan(self, node: Node, body: GraphModule, carries: Values, sequences: Values, captured: Values) -> Values:
        op = self._add(node, aten.ScanOp, sequences=sequences, carries=carries)
        assert isinstance(op, aten.ScanOp)
        self._add_region(node, op, body, [*(carry.type for carry in carries), *map(op.row_type, sequences)], captured)
        return self._results(node, op)

    def _map(self, node: Node, body: GraphModule, sequences: Values, captured: Values) -> Values:
        op = self._add(node, aten.MapOp, sequences=sequences)
        assert isinstance(op, aten.MapOp)
        self._add_region(node, op, body, list(map(op.row_type, sequences)), captured)
        return self._results(node, op)
