"""Linear layers and matrix products."""

from __future__ import annotations

import functools
import math

from ttc.dialects import tt
from ttc.dialects.tensors import broadcast, is_float, rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce

_MOST_INTEGER_PRODUCTS = 2**24
# The matrix unit keeps three digits of a float32. Up to this inner size, as for angles and coordinates, it is avoided.
_MOST_EXACT_TERMS = 4


def _integer_product(b: Lowering, x: Value, y: Value) -> Value:
    """The matrix unit has only floats, so every product is formed on its own."""
    left = b.reshape(x, (*shape_of(x), 1))  # [..., M, K, 1]
    right = b.reshape(y, (*shape_of(y)[:-2], 1, *shape_of(y)[-2:]))  # [..., 1, K, N]
    products = b(tt.MultiplyOp, left, right)
    shape = shape_of(products)
    if math.prod(shape) > _MOST_INTEGER_PRODUCTS:
        raise Unsupported("the device multiplies integer matrices only up to 2**24 products; use floats")
    return b.reshape(reduce(tt.SumOp, b, products, -2), (*shape[:-2], shape[-1]))


def _sum_of_outer_products(b: Lowering, x: Value, y: Value) -> Value:
    """Each column of `x` times the matching row of `y`, as elementwise work."""
    first, *others = (
        b(tt.MultiplyOp, b.slice(x, -1, term, term + 1), b.slice(y, -2, term, term + 1))
        for term in range(shape_of(x)[-1])
    )
    return functools.reduce(functools.partial(b, tt.AddOp), others, first)


def _suits_matrix_unit(b: Lowering, x: Value) -> bool:
    return b.dtype == tt.DType.BF16 or (b.dtype == tt.DType.F32 and shape_of(x)[-1] > _MOST_EXACT_TERMS)


def _affine(b: Lowering, x: Value, weight: Value, bias: Value | None) -> Value:
    """`x @ weight + bias`. A bias of several rows is added apart: before tt-metal#42430, ttnn.linear read one row."""
    columns = shape_of(weight)[1]
    if not _suits_matrix_unit(b, x):
        product = b.reshape(matmul(b, x, weight), b.shape)
        return product if bias is None else b(tt.AddOp, product, bias)
    if bias is None:
        return b(tt.LinearOp, x, weight)
    if shape_of(bias)[-1:] == (columns,) and math.prod(shape_of(bias)) == columns:
        return b(tt.LinearOp, x, weight, bias=b.reshape(bias, (columns,)))
    return b(tt.AddOp, b.reshape(b(tt.LinearOp, x, weight), b.shape), bias)


@lowers("linear")
def linear(b: Lowering, x: Value, weight: Value, bias: Value | None) -> Value:
    return _affine(b, x, b.permute(b.with_rank(weight, 2), (1, 0)), bias)


@lowers("addmm")
def addmm(b: Lowering, bias: Value, x: Value, weight: Value, beta: float, alpha: float) -> Value:
    if beta == 0:  # PyTorch then ignores the bias, even a NaN in it.
        scaled = None
    elif beta == 1:
        scaled = bias
    else:
        scaled = b(tt.MultiplyOp, bias, b.promote(beta))
    if alpha == 1:
        return _affine(b, x, weight, scaled)
    product = b(tt.MultiplyOp, matmul(b, x, weight), b.promote(alpha))
    return product if scaled is None else b(tt.AddOp, product, scaled)


@lowers("matmul", "mm", "bmm")
def matmul(b: Lowering, x: Value, y: Value) -> Value:
    """ttnn.matmul takes one matrix on the right, or equal batches on both sides, so other broadcasts are expanded."""
    x = b.with_rank(x, 2)
    y = b.reshape(y, (*shape_of(y), 1)) if rank_of(y) == 1 else y
    if not is_float(b.dtype):
        return _integer_product(b, x, y)
    if not _suits_matrix_unit(b, x):
        return _sum_of_outer_products(b, x, y)
    if math.prod(shape_of(y)[:-2]) == 1:
        return b(tt.MatmulOp, x, b.reshape(y, shape_of(y)[-2:]))
    batch = broadcast(shape_of(x)[:-2], shape_of(y)[:-2])
    return b(tt.MatmulOp, *(b.expand(operand, batch + shape_of(operand)[-2:]) for operand in (x, y)))
