"""tt-pack-rows: let work on rows share its tiles, where a dimension before the last fills none.

In tiles, [14, 14, 384] takes 14 x 32 rows, and [196, 384] takes 224.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, folds, rewrite

_ON_ROWS = (tt.LinearOp, tt.NormOp, tt.ElementwiseOp, tt.TypecastOp)
# These can mostly work in row-major layout or on the host, where a reshape costs nothing.
_REARRANGING = (tt.ReshapeOp, tt.PermuteOp, tt.SliceOp, tt.ConcatOp, tt.PadOp, tt.FromTorchOp, tt.ToTorchOp)
_LEAST_SAVING = 0.1  # Of the tiles.


def _row_operands(op: Operation) -> list[SSAValue]:
    """The operands that have a row for each of the result's. There are none if the op needs their arrangement."""
    if not isinstance(op, _ON_ROWS):
        return []
    if isinstance(op, tt.LinearOp):
        return [op.input]
    several = [x for x in op.operands if math.prod(shape_of(x)[:-1]) > 1]
    return several if all(shape_of(x)[:-1] == shape_of(op.result)[:-1] for x in several) else []


def _neighbors(op: Operation) -> Iterator[object]:
    yield from (use.operation for use in op.results[0].uses)
    for x in _row_operands(op):
        yield x.owner
        yield from (use.operation for use in x.uses if x in _row_operands(use.operation))


def _region(first: tt.TtOp) -> tuple[set[Operation], set[object]]:
    """The ops on rows that `first` is connected with, and what they get their rows from and give them to."""
    inside: set[Operation] = {first}
    outside, waiting = set(), list(inside)
    while waiting:
        for other in _neighbors(waiting.pop()):
            is_alike = isinstance(other, tt.TtOp) and _row_operands(other) and other.parent is first.parent
            if not isinstance(other, tt.TtOp) or not is_alike or _leading(other) != _leading(first):
                outside.add(other)
            elif other not in inside:
                inside.add(other)
                waiting.append(other)
    return inside, outside


def _leading(op: tt.TtOp) -> tuple[int, ...]:
    return shape_of(op.result)[:-1]


def _saves_tiles(op: tt.TtOp) -> bool:
    packed = tt.whole_tiles(math.prod(_leading(op))) // tt.TILE_SIZE
    return packed <= (1 - _LEAST_SAVING) * tt.spec_of(op.result).tiles[0]


def _worth_packing(module: ModuleOp) -> set[Operation]:
    """The regions around a linear that are entered and left only through ops that rearrange the rows anyway."""
    seen: set[Operation] = set()
    chosen: set[Operation] = set()
    for op in module.walk():
        if isinstance(op, tt.LinearOp) and op not in seen and _saves_tiles(op):
            inside, outside = _region(op)
            seen |= inside
            if all(isinstance(other, _REARRANGING) for other in outside):
                chosen |= inside
    return chosen


@dataclass(frozen=True)
class PackRows(ModulePass):
    """Merge the leading dimensions for linears and the ops on rows around them, where that saves tiles."""

    name = "tt-pack-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chosen, rules = _worth_packing(op), Rules()

        @rules.on(*_ON_ROWS)
        def pack(b: Builder, call: tt.TtOp) -> SSAValue | None:
            if call not in chosen:
                return None
            rows, leading = _row_operands(call), _leading(call)
            merged = (*(1,) * (len(leading) - 1), math.prod(leading))

            def packed(leaf: Any) -> Any:
                is_rows = isinstance(leaf, SSAValue) and leaf in rows
                return b.reshape(leaf, (*merged, shape_of(leaf)[-1])) if is_rows else leaf

            arguments = {name: map_leaves(packed, given) for name, given in call.arguments.items()}
            return b.reshape(b.copy(call, **arguments).result, shape_of(call.result))

        if chosen:
            rewrite(ctx, op, rules, patterns_of=folds)
