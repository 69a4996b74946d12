"""Result types of the ops that reduce, accumulate or sort along dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.promotion import is_integral, real_part
from ttc.dialects.aten.result_types.rule import BOOL, INDEX, Dtypes, Expected, given_dtype, like, result_of, wrap_dim
from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of, with_size

Dims = int | Sequence[int] | None

_NO_REDUCTION = 0  # Of a loss: PyTorch's number for reduction="none".


def _reduced(x: SSAValue, dims: Dims, keepdim: bool) -> Shape:
    """The shape that is left. To name no dimension is to reduce them all."""
    shape = shape_of(x)
    if isinstance(dims, int):
        dims = [dims]
    gone = {wrap_dim(dim, len(shape)) for dim in dims or range(len(shape))}
    if keepdim:
        return tuple(1 if dim in gone else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(shape) if dim not in gone)


def _accumulator(x: SSAValue, dtype: object) -> Dtypes:
    """Sums and products of integers are int64, unless the op asks for a dtype."""
    return given_dtype(dtype, INDEX if is_integral(dtype_of(x)) else (dtype_of(x),))


def _values_and_indices(x: SSAValue, shape: Shape) -> list[Expected]:
    return [like(x, shape), Expected(shape, INDEX)]


@result_of("amax", "amin", "max", "min")
def extreme(x: SSAValue, dims: Dims = None, keepdim: bool = False) -> Expected:
    return like(x, _reduced(x, dims, keepdim))


@result_of("histc")
def histogram(x: SSAValue, bins: int, *_: Any) -> Expected:
    require(bins > 0, "needs at least one bin")
    return like(x, (bins,))


@result_of("argmax", "argmin")
def index_of_extreme(x: SSAValue, dim: int | None, keepdim: bool) -> Expected:
    return Expected(_reduced(x, dim, keepdim), INDEX)


@result_of("max.dim", "min.dim")
def extreme_with_index(x: SSAValue, dim: int, keepdim: bool) -> list[Expected]:
    return _values_and_indices(x, _reduced(x, dim, keepdim))


@result_of("sum.dim_IntList", "mean.dim", "prod.dim_int")
def total(x: SSAValue, dims: Dims, keepdim: bool, dtype: object) -> Expected:
    return Expected(_reduced(x, dims, keepdim), _accumulator(x, dtype))


@result_of("mean", "prod")
def total_of_all(x: SSAValue, dtype: object) -> Expected:
    return Expected((), _accumulator(x, dtype))


@result_of("any", "any.dim", "any.dims")
def any_true(x: SSAValue, dims: Dims = None, keepdim: bool = False) -> Expected:
    """Unlike the other reductions, it reduces nothing for an empty list of dimensions."""
    shape = shape_of(x) if dims == () else _reduced(x, dims, keepdim)
    return like(x, shape) if dtype_of(x) == "ui8" else Expected(shape, BOOL)


@result_of("var.correction")
def variance(x: SSAValue, dims: Dims, correction: Any, keepdim: bool) -> Expected:
    return Expected(_reduced(x, dims, keepdim), (real_part(dtype_of(x)),))


@result_of("cumsum", "cumprod")
def running_total(x: SSAValue, dim: int, dtype: object) -> Expected:
    wrap_dim(dim, rank_of(x))
    return Expected(shape_of(x), _accumulator(x, dtype))


@result_of("sort", "sort.stable")
def sort(x: SSAValue, *_: Any) -> list[Expected]:
    return _values_and_indices(x, shape_of(x))


@result_of("topk")
def topk(x: SSAValue, k: int, dim: int, *_: Any) -> list[Expected]:
    shape = shape_of(x)
    dim = wrap_dim(dim, len(shape))
    if not shape:
        return _values_and_indices(x, shape)
    require(k <= shape[dim], f"k must be at most {shape[dim]}, the size of dimension {dim}")
    return _values_and_indices(x, with_size(shape, dim, k))


@result_of("nll_loss", "nll_loss_nd")
def loss(x: SSAValue, target: SSAValue, weight: SSAValue | None, reduction: int, ignore_index: int) -> Expected:
    """Without a reduction, there is a loss for each position but the classes, which are dimension 1 of a batch."""
    shape = shape_of(x)
    if reduction != _NO_REDUCTION or len(shape) == 1:
        return like(x, ())
    return like(x, (shape[0], *shape[2:]))
