"""tt-legalize-rows: split a move whose rows would not fit a core's L1 into moves of fewer columns.

In tiles, ttnn cuts columns out at a tile's edge, and joins them again, however long the rows are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of, with_size
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import rewrite

_ROW_SHARE = 0.3  # The fraction of a core's L1 that one row may take. The kernels hold up to three.


def _longest_row(op: tt.TtOp, target: tt.Target) -> int:
    """In elements, and in whole tiles."""
    column = tt.Spec((tt.TILE_SIZE,), tt.spec_of(op.result).dtype, tt.Layout.ROW_MAJOR).nbytes
    return int(_ROW_SHARE * target.l1) // column * tt.TILE_SIZE


def _matrix(b: Builder, x: SSAValue) -> SSAValue:
    """In tiles, and with at least two dimensions: ttnn slices anything else as rows."""
    return b.with_rank(b.to_layout(x, tt.Layout.TILE), 2)


def _columns(b: Builder, x: SSAValue, start: int, end: int) -> SSAValue:
    """A slice that starts inside a tile turns its whole operand into rows, so the tiles are cut out first."""
    edge = start - start % tt.TILE_SIZE
    return b.slice(b.slice(x, -1, edge, end), -1, start - edge, end - edge)


def _padded(b: Builder, x: SSAValue, padding: list[tuple[int, int]]) -> SSAValue:
    return b.to_layout(b(tt.PadOp, x, padding), tt.Layout.TILE) if any(map(any, padding)) else x


def _of_slice(b: Builder, op: tt.SliceOp, wanted: range) -> SSAValue:
    x, step = _matrix(b, op.input), op.steps[-1]
    start, last = (op.starts[-1] + column * step for column in (wanted[0], wanted[-1]))
    edge = start - start % tt.TILE_SIZE
    tiles = b.reshape(b.slice(x, -1, edge, last + 1), with_size(shape_of(op.input), -1, last + 1 - edge))
    starts, ends = with_size(op.starts, -1, start - edge), with_size(op.ends, -1, last + 1 - edge)
    return b.with_rank(b(tt.SliceOp, tiles, starts, ends, op.steps), 2)


def _of_pad(b: Builder, op: tt.PadOp, wanted: range) -> SSAValue:
    x, (*others, (before, _)) = _matrix(b, op.input), op.padding
    start, end = max(wanted.start, before), min(wanted.stop, before + shape_of(x)[-1])
    if start >= end:
        return b.full((*(shape_of(op.result)[:-1] or (1,)), len(wanted)), 0, dtype_of(x))
    part = _columns(b, x, start - before, end - before)
    return _padded(b, part, [*others, (start - wanted.start, wanted.stop - end)])


def _of_concat(b: Builder, op: tt.ConcatOp, wanted: range) -> SSAValue:
    parts, offset = [], 0
    for x in op.inputs:
        start, end = max(wanted.start - offset, 0), min(wanted.stop - offset, shape_of(x)[-1])
        if start < end:
            parts.append(_columns(b, _matrix(b, x), start, end))
        if op.dim == -1:
            offset += shape_of(x)[-1]
    return b.concat(parts, op.dim)


def _of_repeat(b: Builder, op: tt.RepeatOp, wanted: range) -> SSAValue:
    """The columns are the end of a row, some whole rows, and the start of one."""
    x = _matrix(b, op.input)
    width = shape_of(x)[-1]
    parts, position = [], wanted.start
    while position < wanted.stop:
        start, left = position % width, wanted.stop - position
        if start == 0 and left >= width:
            parts.append(b.expand(x, with_size(shape_of(x), -1, left - left % width)))
        else:
            parts.append(_columns(b, x, start, min(start + left, width)))
        position += shape_of(parts[-1])[-1]
    return b.expand(b.concat(parts, -1), (*(shape_of(op.result)[:-1] or (1,)), len(wanted)))


# Each gives some columns of its op's result, with at least two dimensions.
_COLUMNS: dict[type[Operation], Callable[[Builder, Any, range], SSAValue]] = {
    tt.SliceOp: _of_slice,
    tt.PadOp: _of_pad,
    tt.ConcatOp: _of_concat,
    tt.RepeatOp: _of_repeat,
}


def can_split(op: tt.TtOp) -> bool:
    return type(op) in _COLUMNS


def _buffered_row(op: tt.TtOp) -> int:
    """Along the last dimension, a repeat works in rows, and so does a concatenation of parts that end inside a tile."""
    if isinstance(op, tt.RepeatOp) and op.repeats and op.repeats[-1] > 1:
        return shape_of(op.result)[-1]
    if isinstance(op, tt.ConcatOp) and op.dim == -1:
        in_tiles = all(rank_of(x) > 1 and shape_of(x)[-1] % tt.TILE_SIZE == 0 for x in op.inputs)
        return 0 if in_tiles else shape_of(op.result)[-1]
    return op.buffered_row


def overlong_rows(op: tt.TtOp, target: tt.Target) -> str | None:
    """The rule that the op breaks, if its kernel would hold rows that are too long."""
    row = _buffered_row(op)
    if not row or row <= (longest := _longest_row(op, target)):
        return None
    return f"ttnn.{op.ttnn} takes rows of at most {longest} elements, to fit L1, not {row}"


def _split(b: Builder, op: Operation) -> SSAValue | None:
    if not isinstance(op, tt.TtOp) or not can_split(op) or not overlong_rows(op, b.target):
        return None
    result = tt.spec_of(op.result)
    step = op.steps[-1] if isinstance(op, tt.SliceOp) else 1
    width = (_longest_row(op, b.target) - tt.TILE_SIZE) // step  # A slice's part may start anywhere in a tile.
    width = width - width % tt.TILE_SIZE or max(width, 1)
    columns = range(result.shape[-1])
    parts = [_COLUMNS[type(op)](b, op, columns[start : start + width]) for start in columns[::width]]
    if len(parts) > 1 and width % tt.TILE_SIZE == 0 and (spare := -len(columns) % tt.TILE_SIZE):
        parts[-1] = _padded(b, parts[-1], [(0, spare)])
    joined = b.slice(b.concat(parts, -1), -1, 0, len(columns))
    return b.to_layout(b.reshape(joined, result.shape), result.layout)


@dataclass(frozen=True)
class LegalizeRows(ModulePass):
    """Split a slice, a pad, a concatenation or a repeat whose rows would not fit a core's L1."""

    name = "tt-legalize-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, _split)
