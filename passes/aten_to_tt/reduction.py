"""Sums, products, means, extremes and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of
from ttc.passes.analysis.footprint import dense_matrix, is_mostly_padding
from ttc.passes.aten_to_tt.logic import as_bool
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.scans import running

Dims = Sequence[int] | int | None


def reduce(kind: type[tt.TtOp], b: Lowering, x: Value, dims: Dims = None) -> Value:
    """Reduce `dims` to size one. No dims means all of them."""
    x = b.with_rank(x, 1)
    rank = rank_of(x)
    if isinstance(dims, int):
        dims = [dims]
    from_the_end = sorted(dim % rank - rank for dim in dims or range(rank) if shape_of(x)[dim] > 1)
    return b(kind, x, from_the_end) if from_the_end else x


def reduction(kind: type[tt.TtOp], b: Lowering, x: Value, dims: Dims = None, *_: object) -> Value:
    return reduce(kind, b, b.promote(x), dims)


def extreme(kind: type[tt.TtOp], b: Lowering, x: Value, dims: Dims = None, *_: object) -> Value:
    """A NaN must win, but ttnn takes it for the largest or the smallest number, by its sign, as in `ttnn.maximum`."""
    result = reduce(kind, b, x, dims)
    if result is x or b.gives_bool or not is_float(b.dtype):
        return result
    any_nan = reduce(tt.MaxOp, b, b.promote(b.is_nan(x)), dims)
    return b(tt.WhereOp, any_nan, math.nan, result)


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
    """The maximum of zeros and ones. Unlike a sum, `any` over an empty list of dimensions reduces none."""
    flags = as_bool(b, x)
    return flags if dims == () else reduce(tt.MaxOp, b, flags, dims)


@lowers("var.correction")
def var(b: Lowering, x: Value, dims: Dims, correction: float | None, keepdim: bool) -> Value:
    x = b.cast(x, b.widest_float)
    centred = b(tt.SubtractOp, x, reduce(tt.MeanOp, b, x, dims))
    squares = reduce(tt.SumOp, b, b(tt.MultiplyOp, centred, centred), dims)
    count = math.prod(shape_of(x)) // math.prod(b.shape)
    degrees_of_freedom = count - (1 if correction is None else correction)
    return b(tt.DivideOp, squares, float(max(degrees_of_freedom, 0)))


@lowers("argmax")
def argmax(b: Lowering, x: Value, dim: int | None, keepdim: bool, negated: bool = False) -> Value:
    """As in PyTorch, a NaN wins, whatever its sign. `negated` finds the minimum of floats."""
    nans = b.with_nans(x)
    if negated:
        x = b(tt.NegOp, x)
    if dtype_of(nans) == tt.DType.F32:
        x = b.ranked(x, nans)
    if dim is not None:
        return b(tt.ArgmaxOp, b.move_dim(b.with_rank(x, 1), dim, -1), -1)
    count = math.prod(shape_of(x))
    if not is_mostly_padding((count,)):
        return b(tt.ArgmaxOp, b.reshape(x, (1, count)), -1)
    # The first row that holds the maximum, and its first column that does.
    height, width = dense_matrix(count)
    x = b.reshape(x, (height, width))
    row = b(tt.ArgmaxOp, b.reshape(reduce(tt.MaxOp, b, x, -1), (1, height)), -1)
    row = b.cast(row, tt.DType.I32)
    columns = b.reshape(b.cast(b(tt.ArgmaxOp, x, -1), tt.DType.I32), (1, height))
    return b(tt.AddOp, b(tt.MultiplyOp, row, width), b(tt.GatherOp, columns, -1, row))


@lowers("max.dim")
def max_with_index(b: Lowering, x: Value, dim: int, keepdim: bool) -> list[Value]:
    return [extreme(tt.MaxOp, b, x, dim), argmax(b, x, dim, keepdim)]


@lowers("argmin")
def argmin(b: Lowering, x: Value, dim: int | None, keepdim: bool) -> Value:
    if is_float(dtype_of(x)):
        return argmax(b, x, dim, keepdim, negated=True)
    return argmax(b, b(tt.BitwiseNotOp, x), dim, keepdim)  # ~x reverses the order too, and cannot overflow as -x can.


@lowers("min.dim")
def min_with_index(b: Lowering, x: Value, dim: int, keepdim: bool) -> list[Value]:
    return [extreme(tt.MinOp, b, x, dim), argmin(b, x, dim, keepdim)]


def accumulate(kind: type[tt.CumulativeOp], b: Lowering, x: Value, dim: int, *_: object) -> Value:
    return running(kind, b, as_bool(b, x) if b.gives_bool else b.promote(x), dim)


@lowers("cumsum")
def cumsum(b: Lowering, x: Value, dim: int, *_: object) -> Value:
    """Counts stay exact at every precision."""
    counts = b.unrounded(x)
    if b.gives_bool or dtype_of(counts) != tt.DType.I32 or counts is x or tt.DType.F32 not in b.target.dtypes:
        return accumulate(tt.CumsumOp, b, x, dim)
    return running(tt.CumsumOp, b, b.cast(counts, tt.DType.F32 if is_float(b.dtype) else b.dtype), dim)


lowers("cumprod")(partial(accumulate, tt.CumprodOp))


@lowers("prod.dim_int")
def prod(b: Lowering, x: Value, dim: int, *_: object) -> Value:
    """The end of a running product: ttnn.prod has no integers, and multiplies in bfloat16 (tt-metal#44942)."""
    products = accumulate(tt.CumprodOp, b, x, dim)
    length = shape_of(products)[dim]
    return b.slice(products, dim, length - 1, length)


@lowers("prod")
def prod_of_all(b: Lowering, x: Value, dtype: object) -> Value:
    count = math.prod(shape_of(x))
    if is_mostly_padding((count, 1, 1)):
        return prod(b, prod(b, b.reshape(x, dense_matrix(count)), 0), 1)
    return prod(b, b.reshape(x, (count,)), 0)


@lowers("_softmax")
def softmax(b: Lowering, x: Value, dim: int, half_to_float: bool) -> Value:
    """A row that is all -inf must give NaN, where ttnn gives finite values (tt-metal#56056)."""
    x = b.with_rank(b.promote(x), 1)
    undefined = b(tt.EqOp, reduce(tt.MaxOp, b, x, dim), -math.inf)
    return b(tt.WhereOp, undefined, math.nan, b(tt.SoftmaxOp, x, dim % rank_of(x) - rank_of(x)))


@lowers("_log_softmax")
def log_softmax(b: Lowering, x: Value, dim: int, half_to_float: bool) -> Value:
    """`x - logsumexp(x)`, with the maximum taken off first so that no exponential overflows."""
    x = b.cast(x, b.widest_float)
    shifted = b(tt.SubtractOp, x, reduce(tt.MaxOp, b, x, dim))
    return b(tt.SubtractOp, shifted, b(tt.LogOp, reduce(tt.SumOp, b, b(tt.ExpOp, shifted), dim)))
