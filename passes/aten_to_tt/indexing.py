"""Selecting elements by a tensor of indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, is_float, rank_of, shape_of
from ttc.passes.analysis.bounds import position_limit
from ttc.passes.analysis.footprint import SMALL, dense_matrix, is_mostly_padding, slices
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers


def select_elements(b: Lowering, x: Value, index: Value) -> Value:
    """Pick from the flattened `x`.

    A row of tiles holds 32 rows of indices, each of which needs its own copy of `x`. So a large `x` comes in slices.
    """
    count, length = math.prod(shape_of(x)), math.prod(shape_of(index))
    row_bytes = tt.Spec((count + length,), tt.DType.I32).nbytes
    if row_bytes <= SMALL:
        return b(tt.GatherOp, b.reshape(x, (1, count)), -1, b.reshape(index, (1, length)))
    copies = max(divisor for divisor in range(1, tt.TILE_SIZE + 1) if length % divisor == 0)
    index = b.reshape(index, (copies, length // copies))
    height, width = dense_matrix(count)
    x = b.reshape(x, (height, width))
    chosen = None
    for rows in slices(height, tt.Spec((count,), tt.DType.I32).nbytes, row_bytes // tt.TILE_SIZE):
        first, size = rows.start * width, len(rows) * width
        part = b.expand(b.reshape(b.slice(x, 0, rows.start, rows.stop), (1, size)), (copies, size))
        # The first and the last slice leave an index that is out of range as it is, for the CPU devices to report.
        inside = index if rows.start == 0 else b(tt.MaximumOp, b(tt.SubtractOp, index, first), 0)
        inside = inside if rows.stop == height else b(tt.MinimumOp, inside, size - 1)
        found = b(tt.GatherOp, part, -1, inside)
        chosen = (
            found if chosen is None else b(tt.WhereOp, b.cast(b(tt.GeOp, index, first), dtype_of(x)), found, chosen)
        )
    assert chosen is not None
    return chosen


def _select_columns(b: Lowering, x: Value, index: Value) -> Value:
    """Pick along the last dimension, where it stands."""
    *batch, count = shape_of(x)
    rows, length = math.prod(batch), math.prod(shape_of(index))
    spread = b.expand(b.reshape(index, (1, length)), (rows, length))
    return b.reshape(b(tt.GatherOp, b.reshape(x, (rows, count)), -1, spread), (*batch, length))


def _is_narrow(x: Value, dim: int) -> bool:
    """Whether `dim` is the last, and with it first the others would leave the tiles mostly empty."""
    *batch, count = shape_of(x)
    return dim % rank_of(x) == len(batch) and math.prod(batch) > 1 and is_mostly_padding((count, *batch))


def select_rows(b: Lowering, x: Value, count: int, index: Value) -> Value:
    """View `x` as `count` rows, and pick those in `index`. ttnn.embedding has only bfloat16; the rest is gathered."""
    width, length = math.prod(shape_of(x)) // count, math.prod(shape_of(index))
    if width == 1:
        return select_elements(b, x, index)
    table = b.reshape(x, (count, width))
    if dtype_of(x) == tt.DType.BF16:
        return b(tt.EmbeddingOp, index, table)
    return b(tt.GatherOp, table, -2, b.expand(b.reshape(index, (length, 1)), (length, width)))


@lowers("embedding")
def embedding(b: Lowering, table: Value, index: Value, *_: object) -> Value:
    b.check_indices(index, 0, shape_of(table)[0])
    if is_mostly_padding(b.shape) and tt.Spec(b.shape, tt.DType.BF16).nbytes > SMALL:
        index = b.reshape(index, (1, math.prod(shape_of(index))))
    return b(tt.EmbeddingOp, index, table)


@lowers("gather")
def gather(b: Lowering, x: Value, dim: int, index: Value, sparse_grad: bool) -> Value:
    x, index = b.with_rank(x, 1), b.with_rank(index, 1)
    b.check_indices(index, 0, shape_of(x)[dim])
    if math.prod(shape_of(x)) == shape_of(x)[dim] and is_mostly_padding(shape_of(index)):
        return select_elements(b, x, index)
    return b(tt.GatherOp, x, dim % rank_of(x) - rank_of(x), index)


@lowers("index_select")
def index_select(b: Lowering, x: Value, dim: int, index: Value) -> Value:
    x = b.with_rank(x, 1)
    b.check_indices(index, 0, shape_of(x)[dim])
    if _is_narrow(x, dim):
        return _select_columns(b, x, index)
    x = b.move_dim(x, dim, 0)
    count, *rest = shape_of(x)
    rows = select_rows(b, x, count, index)
    return b.move_dim(b.reshape(rows, (math.prod(shape_of(index)), *rest)), 0, dim)


def non_negative(b: Lowering, index: Value, size: int) -> Value:
    """Add `size` to the indices that count from the end, since ttnn's indices are unsigned."""
    if position_limit(index):
        return index
    return b(tt.AddOp, index, b(tt.MultiplyOp, b(tt.LtOp, index, 0), size))


class Selection:
    """`x[indices]` as a choice of rows: `x` has a row for each combination of positions in the indexed dimensions."""

    order: list[int]  # The permutation of `x` that puts the indexed dimensions first.
    row_count: int
    row_shape: Shape
    index: Value  # The numbers of the chosen rows.
    result_dim: int  # Where the dimensions of `index` stand in `x[indices]`.

    def __init__(self, b: Lowering, x: Value, indices: Sequence[Value | None]) -> None:
        shape = shape_of(x)
        indexed = {dim: index for dim, index in enumerate(indices) if index is not None}
        if any(is_float(dtype_of(index)) for index in indexed.values()):  # On the device, a bool is a float.
            raise Unsupported("the size of a selection by mask depends on the data")
        flat = None
        for dim, index in indexed.items():
            b.check_indices(index, -shape[dim], shape[dim])
            index = non_negative(b, index, shape[dim])
            flat = index if flat is None else b(tt.AddOp, b(tt.MultiplyOp, flat, shape[dim]), index)
        assert flat is not None
        self.index = flat
        others = [dim for dim in range(len(shape)) if dim not in indexed]
        self.order = [*indexed, *others]
        self.row_count = math.prod(shape[dim] for dim in indexed)
        self.row_shape = tuple(shape[dim] for dim in others)
        # As in NumPy, adjacent indices put their dimensions where they stood, and separated ones put them first.
        are_adjacent = max(indexed) - min(indexed) + 1 == len(indexed)
        self.result_dim = min(indexed) if are_adjacent else 0


@lowers("index.Tensor")
def index(b: Lowering, x: Value, indices: Sequence[Value | None]) -> Value:
    chosen = Selection(b, x, indices)
    if chosen.result_dim == rank_of(x) - 1 and _is_narrow(x, -1):
        return _select_columns(b, x, chosen.index)
    rows = select_rows(b, b.permute(x, chosen.order), chosen.row_count, chosen.index)
    return b.move_dim(b.reshape(rows, (math.prod(shape_of(chosen.index)), *chosen.row_shape)), 0, chosen.result_dim)
