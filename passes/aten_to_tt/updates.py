"""Copies of a tensor with some elements replaced, which is what writes to a part of it become."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of, with_size
from ttc.passes.aten_to_tt.indexing import Selection, wrapped
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Unsupported, Value, lowers
from ttc.passes.builder import inverse


def _put(b: Lowering, x: Value, dim: int, index: Value, values: Value) -> Value:
    """`values` has the shape of `x`, but along `dim` an entry for each element of `index`."""
    rank, size, count = rank_of(x), shape_of(x)[dim], math.prod(shape_of(index))
    checked = b.check_indices(index, -size, size)
    index, ones = wrapped(b, index, size), (1,) * rank
    if count > 1 or rank > tt.WhereOp.predicate.max_rank:
        index = b.expand(b.reshape(index, with_size(ones, dim, count)), shape_of(values))
        return b(tt.ScatterOp, x, dim % rank - rank, index, values)
    # One entry, as in a decoder's cache, takes one op on `x`, where scattering takes six.
    positions = b.arange(0, size)
    if not checked:  # Looking it up lets the devices that check indices do so.
        index = b(tt.GatherOp, b.with_rank(positions, 2), -1, b.reshape(index, (1, 1)))
    chosen = b(tt.EqOp, b.reshape(positions, with_size(ones, dim, size)), b.reshape(index, ones))
    return b(tt.WhereOp, chosen, values, x)


@lowers("index_put")
def index_put(b: Lowering, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
    if accumulate:
        raise Unsupported("ttnn.scatter cannot accumulate")
    values = b.promote(values)
    (dim, first), *others = ((dim, index) for dim, index in enumerate(indices) if index is not None)
    if not others and is_float(dtype_of(first)) and math.prod(shape_of(values)) == 1:
        mask = b.reshape(first, shape_of(first) + (1,) * (rank_of(x) - dim - rank_of(first)))
        return b(tt.WhereOp, mask, b.reshape(values, ()), x)
    chosen = Selection(b, x, indices)
    before, after = chosen.row[: chosen.place], chosen.row[chosen.place :]
    selected = (*before, *shape_of(chosen.index), *after)
    values = b.expand(b.reshape(values, shape_of(values)[-len(selected) :] if selected else ()), selected)
    values = b.reshape(values, (*before, math.prod(shape_of(chosen.index)), *after))
    if not others:
        return _put(b, x, dim, first, values)
    moved = b.permute(x, chosen.order)
    rows = _put(b, b.reshape(moved, (chosen.count, *chosen.row)), 0, chosen.index, b.move_dim(values, chosen.place, 0))
    return b.permute(b.reshape(rows, shape_of(moved)), inverse(chosen.order))


@lowers("select_scatter")
def select_scatter(b: Lowering, x: Value, values: Value, dim: int, position: int | Number) -> Value:
    return _put(b, x, dim, b.positions(position, 1), b.reshape(b.promote(values), with_size(shape_of(x), dim, 1)))


@lowers("slice_scatter")
def slice_scatter(
    b: Lowering, x: Value, values: Value, dim: int, start: int | Number | None, end: int | None, step: int
) -> Value:
    values, size = b.promote(values), shape_of(x)[dim]
    count = shape_of(values)[dim]
    first = start if isinstance(start, Number) else slice(start, None).indices(size)[0]
    if isinstance(first, Number) or step > 1:
        return _put(b, x, dim, b.positions(first, count, step), values)
    head, tail = (
        [b.slice(x, dim, low, high)] if low < high else [] for low, high in ((0, first), (first + count, size))
    )
    return b.concat([*head, values, *tail], dim)
