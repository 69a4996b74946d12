"""Imports PyTorch's loops and branches, which by now update nothing in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from xdsl.ir import Attribute, Block, Region

from ttc.capture.origins import origin_of
from ttc.dialects import aten
from ttc.dialects.control import ControlOp
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.errors import TtcError

if TYPE_CHECKING:
    from ttc.capture.importer import Importer

Values = Sequence[Any]


def _add(importer: Importer, node: Node, kind: type[ControlOp], **arguments: Any) -> ControlOp:
    examples = [example for example in tree_leaves(node.meta["val"]) if example is not None]
    return importer.add(node, kind.call(arguments, [importer.type_of(node, example) for example in examples]))


def _add_region(
    importer: Importer, node: Node, op: ControlOp, graph: GraphModule, types: Sequence[Attribute], captured: Values
) -> None:
    outer, importer.block = importer.block, Block(arg_types=types)
    results = importer.inline(graph, [*importer.block.args, *captured])
    importer.block.add_op(op.yielding([importer.value(node, result) for result in results if result is not None]))
    op.add_region(Region(importer.block))
    importer.block = outer


def _results(node: Node, op: ControlOp) -> Values:
    results = iter(op.results)
    return [None if example is None else next(results) for example in tree_leaves(node.meta["val"])]


def _cond(importer: Importer, node: Node, predicate: Any, then: Any, otherwise: Any, operands: Values) -> Values:
    if isinstance(predicate, int):  # The shapes decide it.
        return importer.inline(then if predicate else otherwise, operands)
    if dtype_of(predicate) != "i1" or set(shape_of(predicate)) - {1}:
        example = node.all_input_nodes[0].meta["val"]
        found = (
            f"a {example.dtype} tensor of shape {list(shape_of(predicate))}" if torch.is_tensor(example) else "a number"
        )
        rule = f"the predicate must be one boolean, but is {found}. Use a comparison, with .any() or .all()"
        raise TtcError(f"{origin_of(node, importer.caller)}: {rule}")
    op = _add(importer, node, aten.CondOp, predicate=predicate)
    for branch in (then, otherwise):
        _add_region(importer, node, op, branch, (), operands)
    return _results(node, op)


def _while_loop(importer: Importer, node: Node, test: Any, body: Any, carries: Values, captured: Values) -> Values:
    op = _add(importer, node, aten.WhileOp, carries=[importer.value(node, carry) for carry in carries])
    for graph in (test, body):
        _add_region(importer, node, op, graph, op.operand_types, captured)
    return op.results


def _scan(importer: Importer, node: Node, body: Any, carries: Values, sequences: Values, captured: Values) -> Values:
    kind, arguments = (aten.ScanOp, {"carries": carries}) if node.target is _OPS.scan else (aten.MapOp, {})
    op = _add(importer, node, kind, sequences=sequences, **arguments)
    assert isinstance(op, aten.ScanOp | aten.MapOp)
    _add_region(importer, node, op, body, [*(x.type for x in carries), *map(op.row_type, sequences)], captured)
    return _results(node, op)


def _map(importer: Importer, node: Node, body: Any, sequences: Values, captured: Values) -> Values:
    return _scan(importer, node, body, (), sequences, captured)


_OPS = torch.ops.higher_order
CONTROL_FLOW: dict[Any, Callable[..., Values]] = {
    _OPS.cond: _cond,
    _OPS.while_loop: _while_loop,
    _OPS.scan: _scan,
    _OPS.map_impl: _map,
}
