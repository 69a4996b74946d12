"""Copies of a tensor with some elements replaced, which is what writes to a part of it become."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, inverse_permutation, is_float, rank_of, shape_of, with_size
from ttc.passes.aten_to_tt import caches
from ttc.passes.aten_to_tt.indexing import Selection, non_negative
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Operand, Value, lowers


def _scatter(b: Lowering, x: Value, dim: int, index: Value, values: Value, reduce: str | None) -> Value:
    """PyTorch lets `index` be shorter than `x` in the other dimensions. The rest of `x` is cut off and put back."""
    rank = rank_of(x)
    for other, (size, covered) in enumerate(zip(shape_of(x), shape_of(index), strict=True)):
        if other != dim % rank and covered < size:
            head = _scatter(b, b.slice(x, other, 0, covered), dim, index, values, reduce)
            return b.concat([head, b.slice(x, other, covered, size)], other)
    result = b(tt.ScatterOp, x, dim % rank - rank, index, values, reduce=reduce)
    return b(tt.NeOp, result, 0) if reduce and b.gives_bool else result


@lowers("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def scatter(b: Lowering, x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None) -> Value:
    x, index = b.with_rank(x, 1), b.with_rank(index, 1)
    b.check_indices(index, 0, shape_of(x)[dim])
    if b.gives_bool and isinstance(source, int | float):
        source = bool(source)
    values = b.with_rank(b.tensor(source), 1)
    if isinstance(source, Value):  # It may be larger than the index.
        for other, size in enumerate(shape_of(index)):
            values = b.slice(values, other, 0, size)
    return _scatter(b, x, dim, index, b.expand(values, shape_of(index)), reduce)


lowers("scatter_add")(partial(scatter, reduce="add"))


def _put(b: Lowering, x: Value, dim: int, index: Value, values: Value, reduce: str | None = None) -> Value:
    """Write `values` at `index` along `dim`. They have the shape of `x`, but there one entry for each index."""
    if not reduce and (in_place := caches.put(b, x, dim % rank_of(x) - rank_of(x), index, values)):
        return in_place
    return caches.written_back(b, x, _put_into_a_copy(b, x, dim, index, values, reduce))


def _put_into_a_copy(b: Lowering, x: Value, dim: int, index: Value, values: Value, reduce: str | None) -> Value:
    rank, size, count = rank_of(x), shape_of(x)[dim], math.prod(shape_of(index))
    checked = b.check_indices(index, -size, size)
    index, ones = non_negative(b, index, size), (1,) * rank
    if count > 1 or reduce or rank > tt.WhereOp.predicate.max_rank:
        index = b.expand(b.reshape(index, with_size(ones, dim, count)), shape_of(values))
        return _scatter(b, x, dim, index, values, reduce)
    # For one entry, a `where` is one pass over `x`, and a legalised scatter is six.
    positions = b.arange(0, size)
    if not checked:  # A `where` would ignore an index out of range. In a gather, the CPU devices report it.
        index = b(tt.GatherOp, b.with_rank(positions, 2), -1, b.reshape(index, (1, 1)))
    chosen = b(tt.EqOp, b.reshape(positions, with_size(ones, dim, size)), b.reshape(index, ones))
    return b(tt.WhereOp, chosen, values, x)


def _put_by_mask(b: Lowering, x: Value, dim: int, mask: Value, value: Value, accumulate: bool) -> Value:
    """`x[mask] = value` for a single value, where `mask` covers the dimensions of `x` from `dim` on."""
    mask = b.reshape(mask, shape_of(mask) + (1,) * (rank_of(x) - dim - rank_of(mask)))
    value = b.reshape(value, ())
    if accumulate:
        value = b(tt.MaximumOp if b.gives_bool else tt.AddOp, x, value)
    return b(tt.WhereOp, mask, value, x)


@lowers("index_put")
def index_put(b: Lowering, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
    values = b.promote(values)
    reduce = "add" if accumulate else None
    (dim, first), *others = ((dim, index) for dim, index in enumerate(indices) if index is not None)
    is_mask = is_float(dtype_of(first))  # On the device, a bool is a float.
    if is_mask and not others and math.prod(shape_of(values)) == 1:
        return _put_by_mask(b, x, dim, first, values, accumulate)

    # Broadcast the values to the shape of `x[indices]`, and then merge the dimensions that the indices give.
    chosen = Selection(b, x, indices)
    before, after = chosen.row_shape[: chosen.result_dim], chosen.row_shape[chosen.result_dim :]
    selected = (*before, *shape_of(chosen.index), *after)
    without_leading_ones = shape_of(values)[-len(selected) :] if selected else ()
    values = b.expand(b.reshape(values, without_leading_ones), selected)
    values = b.reshape(values, (*before, math.prod(shape_of(chosen.index)), *after))
    if not others:
        return _put(b, x, dim, first, values, reduce)
    (other_dim, positions), *more = others
    is_one_for_each = caches.is_identity(first, shape_of(x)[0]) and shape_of(positions) == shape_of(first)
    are_rows = (dim, other_dim) == (0, rank_of(x) - 2) and not (more or accumulate)
    if is_one_for_each and are_rows and (in_place := caches.put_for_each_sequence(b, x, positions, values)):
        return in_place

    moved = b.permute(x, chosen.order)
    rows = b.reshape(moved, (chosen.row_count, *chosen.row_shape))
    rows = _put(b, rows, 0, chosen.index, b.move_dim(values, chosen.result_dim, 0), reduce)
    return b.permute(b.reshape(rows, shape_of(moved)), inverse_permutation(chosen.order))


@lowers("select_scatter")
def select_scatter(b: Lowering, x: Value, values: Value, dim: int, position: int | Number) -> Value:
    return _put(b, x, dim, b.positions(position, 1), b.reshape(b.promote(values), with_size(shape_of(x), dim, 1)))


@lowers("slice_scatter")
def slice_scatter(
    b: Lowering, x: Value, values: Value, dim: int, start: int | Number | None, end: int | None, step: int
) -> Value:
    """A contiguous slice at a constant start is concatenated with the rest of `x`. Any other is written by index."""
    values = b.promote(values)
    size, count = shape_of(x)[dim], shape_of(values)[dim]
    if not isinstance(start, Number):
        start, _, _ = slice(start, None).indices(size)
    if isinstance(start, Number) or step > 1:
        return _put(b, x, dim, b.positions(start, count, step), values)
    if in_place := caches.put(b, x, dim % rank_of(x) - rank_of(x), b.positions(start, count), values):
        return in_place
    parts = [values]
    if start > 0:
        parts.insert(0, b.slice(x, dim, 0, start))
    if start + count < size:
        parts.append(b.slice(x, dim, start + count, size))
    return b.concat(parts, dim)
