"""Follows the gradients that a backward graph is not given, since the loss does not depend on their outputs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, Node

aten = torch.ops.aten

# These give zeros if their first operand is zeros,
_SCALES = (
    *(aten.clone, aten.neg, aten.div, aten.sum, aten.mean, aten.flip, aten.gelu_backward, aten.silu_backward),
    *(torch.ops.aten._to_copy, torch.ops.aten._unsafe_view, torch.ops.aten._softmax_backward_data),
)
# these if any is,
_PRODUCTS = (aten.mul, aten.mm, aten.bmm, aten.matmul)
# and these if all that they take values from are.
_SUMS = {
    **dict.fromkeys((aten.add, aten.sub, aten.slice_scatter, aten.select_scatter), slice(2)),
    aten.where: slice(1, 3),
    aten.index_put: slice(0, 3, 2),
}


def _is_zero(x: Any) -> bool:
    if not isinstance(x, Node):
        return bool(x == 0)
    if x.target in (aten.full.default, aten.full_like.default):
        return bool(x.args[1] == 0)
    return x.target is aten.scalar_tensor.default and bool(x.args[0] == 0)


def absent_nodes(graph: Graph, positions: Collection[int]) -> set[Node]:
    """The arguments at these positions, and the nodes that are zero because those are."""
    absent = {node for index, node in enumerate(graph.find_nodes(op="placeholder")) if index in positions}
    for node in graph.nodes if absent else ():
        if node.op != "call_function" or absent.isdisjoint(node.all_input_nodes):
            continue
        packet, args = getattr(node.target, "overloadpacket", None), node.args
        keeps_zeros = (packet in _SCALES or getattr(node.target, "is_view", False)) and args[0] in absent
        adds_zeros = packet in _SUMS and all(x in absent or _is_zero(x) for x in args[_SUMS[packet]])
        if keeps_zeros or adds_zeros or packet in _PRODUCTS:
            absent.add(node)
    return absent


def only_term(node: Node, absent: Collection[Node]) -> Node | None:
    """If `node` adds an absent gradient to one that is there, the latter."""
    if node.target is not aten.add.Tensor or node.kwargs:
        return None
    terms = [x for x in node.args if x not in absent]
    if len(terms) != 1 or not isinstance(term := terms[0], Node):
        return None
    ours, theirs = node.meta["val"], term.meta["val"]
    is_alike = torch.is_tensor(theirs) and (str(ours.shape), ours.dtype) == (str(theirs.shape), theirs.dtype)
    return term if is_alike else None
