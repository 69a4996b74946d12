"""Sorting and top-k. ttnn sorts only float32, so it gives the order, and the values are gathered."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of
from ttc.passes.analysis.bounds import position_limit
from ttc.passes.analysis.footprint import is_mostly_padding
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers

_SHRINKAGE = 8  # A part of a row has at least this many times the elements that are taken from it.


def _argsort(b: Lowering, rows: Value, descending: bool) -> Value:
    """The indices that sort each row, stably."""

    def order_by(key: Value) -> Value:
        _, indices = b.op(tt.SortOp, b.cast(key, tt.DType.F32), descending=descending).results
        return b.cast(indices, tt.DType.I32)

    if is_float(dtype_of(rows)):
        return order_by(b.ranked(rows, b.with_nans(rows)))
    if (limit := position_limit(rows)) and limit <= 2**24:
        return order_by(rows)
    # A float32 cannot hold every int32, so this is a radix sort: by the low 16 bits, and then by the high ones.
    low_order = order_by(b(tt.BitwiseAndOp, rows, b.tensor(2**16 - 1, tt.DType.I32)))
    high_bits = b(tt.BitwiseRightShiftOp, b(tt.GatherOp, rows, -1, low_order), b.tensor(16, tt.DType.I32))
    return b(tt.GatherOp, low_order, -1, order_by(high_bits))


def _first_sorted(b: Lowering, rows: Value, count: int, descending: bool) -> tuple[Value, Value]:
    """The first `count` elements of each sorted row, and their indices."""
    index = b.slice(_argsort(b, rows, descending), -1, 0, count)
    return b(tt.GatherOp, rows, -1, index), index


def _parts_of_a_row(shape: Shape, count: int) -> int:
    """Into how many equal parts to cut a few long rows. Sorted apart, those fill their tiles and the cores."""
    if not is_mostly_padding(shape):
        return 1
    length = shape[-1]
    most = min(length // (_SHRINKAGE * count), math.isqrt(length))
    return max((parts for parts in range(1, most + 1) if length % parts == 0), default=1)


@lowers("topk")
def topk(b: Lowering, x: Value, count: int | None, dim: int, descending: bool, _: bool = True) -> list[Value]:
    rows = b.move_dim(b.with_rank(x, 1), dim, -1)
    *batch, length = shape_of(rows)
    count = count or length
    if (parts := _parts_of_a_row(shape_of(rows), count)) == 1:
        values, index = _first_sorted(b, rows, count, descending)
    else:  # The best of each part, and then the best of those. Equal elements stay in order.
        best, places = _first_sorted(b, b.reshape(rows, (*batch, parts, length // parts)), count, descending)
        places = b(tt.AddOp, places, b.reshape(b.arange(0, length, length // parts), (parts, 1)))
        values, winners = _first_sorted(b, b.reshape(best, (*batch, parts * count)), count, descending)
        index = b(tt.GatherOp, b.reshape(places, (*batch, parts * count)), -1, winners)
    return [b.move_dim(values, -1, dim), b.move_dim(index, -1, dim)]


@lowers("sort")
def sort(b: Lowering, x: Value, dim: int, descending: bool) -> list[Value]:
    return topk(b, x, None, dim, descending)


@lowers("sort.stable")
def stable_sort(b: Lowering, x: Value, stable: bool | None, dim: int, descending: bool) -> list[Value]:
    return sort(b, x, dim, descending)
