"""Result types of matrix products and attention."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.promotion import promote_types
from ttc.dialects.aten.result_types.rule import Expected, given_dtype, like, result_of
from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, broadcast, dtype_of, shape_of


def _product(left: Shape, right: Shape) -> Shape:
    """As in `torch.matmul`: the batches broadcast, and a vector's side has no dimension in the result."""
    fits = left and right and left[-1] == right[-2:][0]
    require(fits, f"cannot multiply {list(left)} by {list(right)}")
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


@result_of("matmul", "mm", "bmm")
def matmul(x: SSAValue, y: SSAValue) -> Expected:
    return like(x, _product(shape_of(x), shape_of(y)))


@result_of("_grouped_mm")
def grouped_mm(x: SSAValue, y: SSAValue, ends: SSAValue | None, bias: SSAValue | None, dtype: object) -> Expected:
    """A factor of rank 2 is cut into groups at `ends`. Their products are stacked only if both are, or neither."""
    left, right = shape_of(x), shape_of(y)
    shape = _product(left, right)
    require({len(left), len(right)} <= {2, 3}, "the factors must have rank 2 or 3")
    require((ends is None) == (len(left) == len(right) == 3), "needs offsets for a factor of rank 2, and for no other")
    if ends is not None:
        (groups,) = shape_of(ends)
        require(shape[:-2] in ((), (groups,)), "needs an offset for each matrix")
        shape = shape[-2:] if shape[:-2] else (groups, *shape)
    return Expected(shape, given_dtype(dtype, (dtype_of(x),)))


@result_of("addmm")
def addmm(bias: SSAValue, x: SSAValue, y: SSAValue, *_: Any) -> Expected:
    return matmul(x, y)


@result_of("linear")
def linear(x: SSAValue, weight: SSAValue, bias: SSAValue | None) -> Expected:
    return like(x, _product(shape_of(x), shape_of(weight)[::-1]))


@result_of("scaled_dot_product_attention")
def attention(query: SSAValue, key: SSAValue, value: SSAValue, *arguments: Any) -> Expected:
    *_, enable_gqa = arguments
    batches = [shape_of(x)[:-2] for x in (query, key, value)]
    if enable_gqa:  # The heads of keys and values are repeated to match the query's.
        batches[1:] = [(*batch[:-1], 1) for batch in batches[1:]]
    return like(query, (*broadcast(*batches), shape_of(query)[-2], shape_of(value)[-1]))


@result_of("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(query: SSAValue, *_: Any) -> list[Expected]:
    """The second result is the logarithm of each row's sum of exponentials, in float32 at least."""
    return [like(query), Expected(shape_of(query)[:-1], (promote_types(dtype_of(query), "f32"),))]
