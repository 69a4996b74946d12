"""Gives static shapes to a graph that selects by a mask, where the selection goes back under that mask or is reduced.

`y[m] = f(x[m])` becomes `where(m, f(x), y)`: the ops in between work on all the rows. It runs on the joint graph, so
that the rows that are left out cannot reach a gradient either.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ttc.capture.decompositions.table import OWN
from ttc.capture.editor import Editor, example, graph_modules
from ttc.capture.imported import OBSTACLE
from ttc.capture.origins import calling_line, origin_of
from ttc.capture.private import tree_leaves
from ttc.capture.selections.rows import NeedsCompactRows, Rows, Selections, check_count
from ttc.capture.selections.rules import RULES, merged, pointwise, sole_mask
from ttc.capture.shapes import is_symbolic

aten = torch.ops.aten

_SOURCES = (aten.masked_select.default, aten.nonzero.default)
_HINTS = (
    aten.sym_constrain_range_for_size.default,
    aten.sym_constrain_range.default,
    torch.ops.aten._assert_tensor_metadata.default,
)


def _mask_of(node: Node) -> tuple[int, Node] | None:
    is_indexing = node.target in (aten.index.Tensor, aten.index_put.default)
    return sole_mask(node.args[1]) if is_indexing else None  # type: ignore[arg-type]


def _selects(node: Node) -> bool:
    return node.target in _SOURCES or (node.target is aten.index.Tensor and _mask_of(node) is not None)


def _has_unknown_size(node: Node) -> bool:
    return any(torch.is_tensor(x) and free_unbacked_symbols(x.shape) for x in tree_leaves(example(node)))


def _holds_for_any_count(s: Selections, condition: Node) -> bool:
    """Whether an assertion says only that a count lies in its range, or that two counts of one mask are equal."""
    expression = example(condition).node.expr
    counts = free_unbacked_symbols(example(condition))
    mask, *others = {s.masks.get(symbol) for symbol in counts}
    if mask is None or others:
        return False
    most = s.bounds.get(mask, example(mask).numel())
    limits = 0, most.node.expr if is_symbolic(most) else most
    return all(expression.subs(dict.fromkeys(counts, limit)) == True for limit in limits)  # noqa: E712 - it is sympy's.


def _visit(s: Selections, node: Node) -> Rows | Node | None:
    """What stands for the node, or None if it is not needed."""
    if s.counts(node) or node.target in _HINTS:
        return None
    if node.target is torch.ops.aten._assert_scalar.default and _holds_for_any_count(s, node.all_input_nodes[0]):
        return None
    rule = RULES.get(node.target, pointwise if torch.Tag.pointwise in getattr(node.target, "tags", ()) else None)
    if rule is None:
        raise NeedsCompactRows
    return rule(s, *node.args, **node.kwargs)


def _erase_unused(nodes: list[Node]) -> None:
    for node in sorted(nodes, reverse=True):
        if not node.users:
            node.graph.erase_node(node)


def _note_obstacle(selections: Iterable[Node], user: Node) -> None:
    """Say why the selections keep their unknown sizes, for the importer's message."""
    who = "a result of the graph" if user.op == "output" else origin_of(user, calling_line())
    for node in selections:
        node.meta.setdefault(OBSTACLE, f"{who} needs the selected elements on their own")


def _keep_all_rows(module: GraphModule) -> None:
    """Rewrite every selection of unknown size, or else none. One whose size is known may stay for some of its users."""
    s, results = Selections(module), {}
    visited: list[Node] = []
    for node in list(module.graph.nodes):
        affected = [x for x in node.all_input_nodes if x in s.rows or s.counts(x)]
        if not affected and not _selects(node):
            continue
        s.place = node
        try:
            new = _visit(s, node)
        except NeedsCompactRows:
            if any(s.counts(x) or _has_unknown_size(x) for x in (node, *affected)):
                _note_obstacle(filter(_selects, visited), node)
                return _erase_unused(s.added)
            continue
        if isinstance(new, Rows):
            s.rows[node] = new
            if _selects(node) and not _has_unknown_size(node):
                s.trace(check_count, new.mask, _count(s, node, new.dim))
        elif new is not None:
            results[node] = new
        visited.append(node)
    for old, new in results.items():
        old.replace_all_uses_with(new)
    return _erase_unused(visited + [node for node in s.added if example(node) is not None])


def _count(editor: Editor, selection: Node, dim: int) -> Any:
    """The known size of a selection: a number, or the node that has it without reading the selection."""
    count = example(selection).shape[dim]
    if not is_symbolic(count):
        return count
    for node in editor.graph.find_nodes(op="placeholder"):
        if is_symbolic(example(node)) and example(node).node.expr == count.node.expr:
            return node
    return int(count)


def _compact(x: Tensor, dim: int, mask: Tensor, count: int) -> Tensor:
    """`x[mask]`, where the count is known. Each selected place writes its position at its rank."""
    check_count(mask, count)
    flat = mask.reshape(-1)
    ranks = torch.where(flat, flat.cumsum(0) - 1, count).clamp(max=count)
    positions = torch.zeros(count + 1, dtype=torch.int64).scatter(0, ranks, torch.arange(flat.shape[0]))
    return merged(x, dim, mask).index_select(dim, positions[:count])


def _lower_known_sizes(module: GraphModule, put: Callable[..., Any] | None) -> None:
    def put_or_decline(*args: Any) -> Any:
        result = put(*args) if put else NotImplemented
        return None if result is NotImplemented else result

    editor = Editor(module)
    for node in list(module.graph.nodes):
        if any(map(_has_unknown_size, (node, *node.all_input_nodes))) or not (found := _mask_of(node)):
            continue
        editor.place, (dim, mask) = node, found
        if node.target is aten.index.Tensor:
            new = editor.trace(_compact, node.args[0], dim, mask, _count(editor, node, dim))
        else:
            new = editor.trace(put_or_decline, *node.args)
        if new is not None:
            node.replace_all_uses_with(new)
            module.graph.erase_node(node)


class StaticSelections:
    """It takes the rule for `x[mask] = values` out of a table, to apply it once the values' origin is known."""

    def __init__(self, decompositions: dict[Any, Callable[..., Any]]) -> None:
        self._put = None
        if decompositions.get(aten.index_put.default) is OWN[aten.index_put.default]:
            self._put = decompositions.pop(aten.index_put.default)

    def rewrite(self, graph: GraphModule) -> None:
        for module in graph_modules(graph):
            if any(_mask_of(node) or _selects(node) for node in module.graph.nodes):
                _keep_all_rows(module)
                _lower_known_sizes(module, self._put)
                module.recompile()
