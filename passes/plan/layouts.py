"""tt-choose-layouts: give tiles or rows to the ops that take either, so that the whole graph costs least.

With two layouts, that is a minimum cut: the ops on the source's side get tiles, and the others rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.passes.analysis.constants import is_constant
from ttc.passes.analysis.minimum_cut import sink_side
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import rewrite

TILE, ROWS = tt.Layout.TILE, tt.Layout.ROW_MAJOR

_OP_COST = 2**20  # To start a device op takes about as long as to move this many bytes.
_INFINITE = 2**60
_LONGEST_ROW = 2**14  # In elements. The row-major kernels hold a few rows in L1.

Edges = dict[tuple[Hashable, Hashable], int]


def _producer_node(value: SSAValue) -> Hashable:
    """The node whose layout `value` is made in: its op if that is free to choose, and else the layout that it has."""
    op = producer(value, tt.TtOp)
    return op if op and op.gives_either_layout else tt.spec_of(value).layout


def _conversion_cost(spec: tt.Spec) -> int:
    return _OP_COST + sum(spec._replace(layout=layout).nbytes for layout in tt.Layout)


def _cost(op: tt.TtOp, layout: tt.Layout) -> int:
    """What the op costs in this layout, in bytes moved."""
    values = [value for value in (*op.operands, op.result) if tt.is_ttnn(value)]
    specs = [tt.spec_of(value)._replace(layout=layout) for value in values]
    if layout == ROWS and any(not spec.shape or spec.shape[-1] > _LONGEST_ROW for spec in specs):
        return _INFINITE
    if layout == TILE and op.goes_through_rows:
        return _OP_COST + sum(spec._replace(layout=ROWS).nbytes + _conversion_cost(spec) for spec in specs)
    return _OP_COST + sum(spec.nbytes for spec in specs) if op.moves_data_in(layout) else 0


def _wanted_node(use: Use, value: SSAValue) -> Hashable | None:
    """The node of the cut whose layout a user wants: a layout, or the user itself, or None if either will do."""
    user = use.operation
    if not isinstance(user, tt.TtOp):
        return tt.spec_of(value).layout
    return user if user.keeps_layout and user.gives_either_layout else user.preferred_layout(value)


def _cut_graph(free: list[tt.TtOp]) -> Edges:
    """The graph for the ops that are free to choose. An edge is cut, at its cost, if it leads from tiles to rows."""
    edges: Edges = defaultdict(int)
    for op in free:
        edges[TILE, op] = _cost(op, ROWS) + 1  # Tiles win a tie.
        edges[op, ROWS] = _cost(op, TILE)
    values = dict.fromkeys(x for op in free for x in (*op.operands, op.result) if tt.is_ttnn(x))
    for value in values:
        made = _producer_node(value)
        conversion = 0 if is_constant(value) else _conversion_cost(tt.spec_of(value))
        # One conversion serves all the users that need it, so they share a node for each direction.
        to_rows, to_tiles = (value, ROWS), (value, TILE)
        edges[made, to_rows] = edges[to_tiles, made] = conversion
        for wanted in filter(None, (_wanted_node(use, value) for use in value.uses)):
            edges[to_rows, wanted] = edges[wanted, to_tiles] = _INFINITE
    return edges


@dataclass(frozen=True)
class ChooseLayouts(ModulePass):
    """Choose tiles or rows for the whole graph, by a minimum cut."""

    name = "tt-choose-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        free = [call for call in op.walk() if isinstance(call, tt.TtOp) and call.gives_either_layout]
        in_rows = sink_side(_cut_graph(free), TILE, ROWS)
        layouts = {call: ROWS if call in in_rows else TILE for call in free}

        def convert(b: Builder, call: Operation) -> SSAValue | None:
            if not isinstance(call, tt.TtOp) or call not in layouts or layouts[call] == tt.spec_of(call.result).layout:
                return None
            if call.layout_setting:
                new = b.copy(call, **{call.layout_setting: layouts[call]})
            else:
                new = b.copy(call, input=b.to_layout(call.operands[0], layouts[call]))
            return b.to_layout(new.result, tt.spec_of(call.result).layout)

        rewrite(ctx, op, convert, repeat=False)
