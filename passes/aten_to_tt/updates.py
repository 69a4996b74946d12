"""Copies of a tensor with some elements replaced, which is what writes to a part of it become."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of, with_size
from ttc.passes.aten_to_tt.indexing import Selection, wrapped
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Operand, Value, lowers
from ttc.passes.rewrite.builder import inverse


def _scatter(b: Lowering, x: Value, dim: int, index: Value, values: Value, reduce: str | None) -> Value:
    """Along the other dimensions, the index may cover only the start of `x`."""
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
    values = b.with_rank(b.tensor(bool(source) if b.gives_bool and isinstance(source, int | float) else source), 1)
    for other, size in enumerate(shape_of(index)) if isinstance(source, Value) else ():
        values = b.slice(values, other, 0, size)
    return _scatter(b, x, dim, index, b.expand(values, shape_of(index)), reduce)


lowers("scatter_add")(partial(scatter, reduce="add"))


def _put(b: Lowering, x: Value, dim: int, index: Value, values: Value, reduce: str | None = None) -> Value:
    """`values` has the shape of `x`, but along `dim` an entry for each element of `index`."""
    rank, size, count = rank_of(x), shape_of(x)[dim], math.prod(shape_of(index))
    checked = b.check_indices(index, -size, size)
    index, ones = wrapped(b, index, size), (1,) * rank
    if count > 1 or reduce or rank > tt.WhereOp.predicate.max_rank:
        index = b.expand(b.reshape(index, with_size(ones, dim, count)), shape_of(values))
        return _scatter(b, x, dim, index, values, reduce)
    # One entry, as in a decoder's cache, takes one op on `x`, where scattering takes six.
    positions = b.arange(0, size)
    if not checked:  # Looking it up lets the devices that check indices do so.
        index = b(tt.GatherOp, b.with_rank(positions, 2), -1, b.reshape(index, (1, 1)))
    chosen = b(tt.EqOp, b.reshape(positions, with_size(ones, dim, size)), b.reshape(index, ones))
    return b(tt.WhereOp, chosen, values, x)


@lowers("index_put")
def index_put(b: Lowering, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
    values, reduce = b.promote(values), "add" if accumulate else None
    (dim, first), *others = ((dim, index) for dim, index in enumerate(indices) if index is not None)
    if not others and is_float(dtype_of(first)) and math.prod(shape_of(values)) == 1:
        mask = b.reshape(first, shape_of(first) + (1,) * (rank_of(x) - dim - rank_of(first)))
        value = b.reshape(values, ())
        return b(tt.WhereOp, mask, b(tt.MaximumOp if b.gives_bool else tt.AddOp, x, value) if reduce else value, x)
    chosen = Selection(b, x, indices)
    before, after = chosen.row[: chosen.place], chosen.row[chosen.place :]
    selected = (*before, *shape_of(chosen.index), *after)
    values = b.expand(b.reshape(values, shape_of(values)[-len(selected) :] if selected else ()), selected)
    values = b.reshape(values, (*before, math.prod(shape_of(chosen.index)), *after))
    if not others:
        return _put(b, x, dim, first, values, reduce)
    moved = b.permute(x, chosen.order)
    rows = b.reshape(moved, (chosen.count, *chosen.row))
    rows = _put(b, rows, 0, chosen.index, b.move_dim(values, chosen.place, 0), reduce)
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
