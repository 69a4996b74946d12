"""Sums, products, means, extremes and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of
from ttc.passes.aten_to_tt.logic import truth
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers

Dims = Sequence[int] | int | None


def reduce(kind: type[tt.TtOp], b: Lowering, x: Value, dims: Dims = None) -> Value:
    """Reduce `dims` to size one. No dims means all of them."""
    x = b.with_rank(x, 1)
    rank = rank_of(x)
    wanted = [dims] if isinstance(dims, int) else dims or range(rank)
    longer = sorted(dim % rank - rank for dim in wanted if shape_of(x)[dim] > 1)
    return b(kind, x, longer) if longer else x


def reduction(kind: type[tt.TtOp], b: Lowering, x: Value, dims: Dims = None, *_: object) -> Value:
    return reduce(kind, b, b.promote(x), dims)


def extreme(kind: type[tt.TtOp], b: Lowering, x: Value, dims: Dims = None, *_: object) -> Value:
    """To ttnn, a NaN is the largest or the smallest of numbers, by its sign."""
    result = reduce(kind, b, x, dims)
    if result is x or b.gives_bool or not is_float(b.dtype):
        return result
    return b(tt.WhereOp, reduce(tt.MaxOp, b, b.promote(b.is_nan(x)), dims), math.nan, result)


lowers("amax", "max")(partial(extreme, tt.MaxOp))
lowers("amin", "min")(partial(extreme, tt.MinOp))
lowers("mean.dim")(partial(reduction, tt.MeanOp))


@lowers("sum.dim_IntList")
def sum_(b: Lowering, x: Value, dims: Dims, *_: object) -> Value:
    return any_(b, x, dims or None) if b.gives_bool else reduction(tt.SumOp, b, x, dims)


@lowers("mean")
def mean(b: Lowering, x: Value, dtype: object) -> Value:
    return reduction(tt.MeanOp, b, x)


@lowers("any", "any.dim", "any.dims")
def any_(b: Lowering, x: Value, dims: Dims = None, *_: object) -> Value:
    return truth(b, x) if dims == () else reduce(tt.MaxOp, b, truth(b, x), dims)


@lowers("var.correction")
def var(b: Lowering, x: Value, dims: Dims, correction: float | None, keepdim: bool) -> Value:
    x = b.cast(x, b.widest_float)
    centred = b(tt.SubtractOp, x, reduce(tt.MeanOp, b, x, dims))
    count = math.prod(shape_of(x)) // math.prod(b.shape) - (1 if correction is None else correction)
    return b(tt.DivideOp, reduce(tt.SumOp, b, b(tt.MultiplyOp, centred, centred), dims), float(max(count, 0)))


@lowers("argmax")
def argmax(b: Lowering, x: Value, dim: int | None, keepdim: bool, negated: bool = False) -> Value:
    """A NaN wins, whatever its sign."""
    nans, x = b.with_nans(x), b(tt.NegOp, x) if negated else x
    if dtype_of(nans) == tt.DType.F32:
        x = b.ranked(x, nans)
    rows = b.reshape(x, (1, math.prod(shape_of(x)))) if dim is None else b.move_dim(b.with_rank(x, 1), dim, -1)
    return b(tt.ArgmaxOp, rows, -1)


@lowers("max.dim")
def max_with_index(b: Lowering, x: Value, dim: int, keepdim: bool) -> list[Value]:
    return [extreme(tt.MaxOp, b, x, dim), argmax(b, x, dim, keepdim)]


@lowers("argmin")
def argmin(b: Lowering, x: Value, dim: int | None, keepdim: bool) -> Value:
    return argmax(b, x, dim, keepdim, True) if is_float(dtype_of(x)) else argmax(b, b(tt.BitwiseNotOp, x), dim, keepdim)


@lowers("min.dim")
def min_with_index(b: Lowering, x: Value, dim: int, keepdim: bool) -> list[Value]:
    return [extreme(tt.MinOp, b, x, dim), argmin(b, x, dim, keepdim)]


def accumulate(kind: type[tt.CumulativeOp], b: Lowering, x: Value, dim: int, *_: object) -> Value:
    """The dimensions before and after `dim` are merged where there are more than ttnn takes."""
    x = b.with_rank(truth(b, x) if b.gives_bool else b.promote(x), 1)
    shape, dim = shape_of(x), dim % rank_of(x)
    if len(shape) > kind.input.max_rank:
        merged = b.reshape(x, (math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])))
        return b.reshape(b(kind, merged, -2), shape)
    return b(kind, x, dim - len(shape)) if shape[dim] > 1 else x


lowers("cumsum")(partial(accumulate, tt.CumsumOp))
lowers("cumprod")(partial(accumulate, tt.CumprodOp))


@lowers("prod.dim_int")
def prod(b: Lowering, x: Value, dim: int, *_: object) -> Value:
    """ttnn.prod has no integers, and keeps its partial products in bfloat16."""
    running = accumulate(tt.CumprodOp, b, x, dim)
    return b.slice(running, dim, shape_of(running)[dim] - 1, shape_of(running)[dim])


@lowers("prod")
def prod_of_all(b: Lowering, x: Value, dtype: object) -> Value:
    return prod(b, b.reshape(x, (math.prod(shape_of(x)),)), 0)


@lowers("_softmax")
def softmax(b: Lowering, x: Value, dim: int, half_to_float: bool) -> Value:
    x = b.with_rank(b.promote(x), 1)
    undefined = b(tt.EqOp, reduce(tt.MaxOp, b, x, dim), -math.inf)  # There, ttnn gives finite values.
    return b(tt.WhereOp, undefined, math.nan, b(tt.SoftmaxOp, x, dim % rank_of(x) - rank_of(x)))


@lowers("_log_softmax")
def log_softmax(b: Lowering, x: Value, dim: int, half_to_float: bool) -> Value:
    x = b.cast(x, b.widest_float)
    shifted = b(tt.SubtractOp, x, reduce(tt.MaxOp, b, x, dim))
    return b(tt.SubtractOp, shifted, b(tt.LogOp, reduce(tt.SumOp, b, b(tt.ExpOp, shifted), dim)))
