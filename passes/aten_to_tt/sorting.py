"""Sorting and top-k. ttnn sorts only float32, so it gives the order, and the values are gathered."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers


def _order(b: Lowering, rows: Value, descending: bool) -> Value:
    def by(key: Value) -> Value:
        return b.cast(b.op(tt.SortOp, b.cast(key, tt.DType.F32), descending=descending).results[1], tt.DType.I32)

    if is_float(dtype_of(rows)):
        return by(b.ranked(rows, b.with_nans(rows)))
    # A float32 holds either half of an integer, and the second sort keeps the order of the first.
    low = by(b(tt.BitwiseAndOp, rows, b.tensor(2**16 - 1, tt.DType.I32)))
    high = b(tt.BitwiseRightShiftOp, b(tt.GatherOp, rows, -1, low), b.tensor(16, tt.DType.I32))
    return b(tt.GatherOp, low, -1, by(high))


@lowers("topk")
def topk(b: Lowering, x: Value, count: int | None, dim: int, descending: bool, _: bool = True) -> list[Value]:
    rows = b.move_dim(b.with_rank(x, 1), dim, -1)
    index = b.slice(_order(b, rows, descending), -1, 0, count or shape_of(rows)[-1])
    return [b.move_dim(result, -1, dim) for result in (b(tt.GatherOp, rows, -1, index), index)]


@lowers("sort")
def sort(b: Lowering, x: Value, dim: int, descending: bool) -> list[Value]:
    return topk(b, x, None, dim, descending)


@lowers("sort.stable")
def stable_sort(b: Lowering, x: Value, stable: bool | None, dim: int, descending: bool) -> list[Value]:
    return sort(b, x, dim, descending)
