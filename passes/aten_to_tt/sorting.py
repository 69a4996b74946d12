"""Sorting and top-k. ttnn sorts only float32, so it gives the order, and the values are gathered."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, shape_of
from ttc.passes.analysis.bounds import position_limit
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers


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


@lowers("topk")
def topk(b: Lowering, x: Value, count: int | None, dim: int, descending: bool, _: bool = True) -> list[Value]:
    rows = b.move_dim(b.with_rank(x, 1), dim, -1)
    index = b.slice(_argsort(b, rows, descending), -1, 0, count or shape_of(rows)[-1])
    values = b(tt.GatherOp, rows, -1, index)
    return [b.move_dim(values, -1, dim), b.move_dim(index, -1, dim)]


@lowers("sort")
def sort(b: Lowering, x: Value, dim: int, descending: bool) -> list[Value]:
    return topk(b, x, None, dim, descending)


@lowers("sort.stable")
def stable_sort(b: Lowering, x: Value, stable: bool | None, dim: int, descending: bool) -> list[Value]:
    return sort(b, x, dim, descending)
