"""Result types of the ops that reshape, cut, join or pad tensors."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.promotion import promote_types
from ttc.dialects.aten.result_types.rule import Expected, like, result_of, wrap_dim
from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of, with_size


def _with_rank(x: SSAValue, rank: int) -> Shape:
    """The shape of `x`, with dimensions of size one in front."""
    shape = shape_of(x)
    require(rank >= len(shape), f"needs a size for each of the operand's {len(shape)} dimensions")
    return (1,) * (rank - len(shape)) + shape


@result_of("view", "view_copy", "reshape")
def reshape(x: SSAValue, sizes: Shape) -> Expected:
    count, known = math.prod(shape_of(x)), math.prod(size for size in sizes if size != -1)
    shape = sizes
    if sizes.count(-1) == 1 and known:
        shape = with_size(sizes, sizes.index(-1), count // known)
    fits = math.prod(shape) == count and min(shape, default=0) >= 0
    require(fits, f"cannot reshape {list(shape_of(x))} to {list(sizes)}")
    return like(x, shape)


@result_of("squeeze.dims")
def squeeze(x: SSAValue, dims: Shape) -> Expected:
    shape = shape_of(x)
    named = {wrap_dim(dim, len(shape)) for dim in dims}
    return like(x, [size for dim, size in enumerate(shape) if size != 1 or dim not in named])


@result_of("unsqueeze")
def unsqueeze(x: SSAValue, dim: int) -> Expected:
    shape = list(shape_of(x))
    shape.insert(wrap_dim(dim, len(shape) + 1), 1)
    return like(x, shape)


@result_of("permute")
def permute(x: SSAValue, dims: Shape) -> Expected:
    shape = shape_of(x)
    order = [wrap_dim(dim, len(shape)) for dim in dims]
    require(sorted(order) == list(range(len(shape))), f"dims must name each of the {len(shape)} dimensions once")
    return like(x, [shape[dim] for dim in order])


@result_of("expand")
def expand(x: SSAValue, sizes: Shape, *_: Any) -> Expected:
    pairs = list(zip(_with_rank(x, len(sizes)), sizes, strict=True))
    fits = all(old == 1 or new in (-1, old) for old, new in pairs)
    require(fits, f"cannot expand {list(shape_of(x))} to {list(sizes)}")
    return like(x, [old if new == -1 else new for old, new in pairs])


@result_of("repeat")
def repeat(x: SSAValue, repeats: Shape) -> Expected:
    return like(x, [size * count for size, count in zip(_with_rank(x, len(repeats)), repeats, strict=True)])


@result_of("flip")
def flip(x: SSAValue, dims: Shape) -> Expected:
    return like(x)


@result_of("slice.Tensor")
def slice_of(x: SSAValue, dim: int, start: Any, end: Any, step: int) -> Expected:
    shape = shape_of(x)
    dim = wrap_dim(dim, len(shape))
    require(step > 0, "the step must be positive")
    size = None
    if not isinstance(start, SSAValue) and not isinstance(end, SSAValue):
        size = len(range(shape[dim])[start:end:step])
    return like(x, (*shape[:dim], size, *shape[dim + 1 :]))


@result_of("select.int")
def select(x: SSAValue, dim: int, index: int | SSAValue) -> Expected:
    shape = list(shape_of(x))
    size = shape.pop(wrap_dim(dim, len(shape)))
    if isinstance(index, int):
        require(-size <= index < size, f"index {index} is out of range for a dimension of size {size}")
    return like(x, shape)


@result_of("split_with_sizes")
def split(x: SSAValue, sizes: Shape, dim: int) -> list[Expected]:
    shape = shape_of(x)
    dim = wrap_dim(dim, len(shape))
    require(sum(sizes) == shape[dim], f"the sizes must add up to {shape[dim]}")
    return [like(x, with_size(shape, dim, size)) for size in sizes]


@result_of("cat")
def cat(tensors: tuple[SSAValue, ...], dim: int) -> Expected:
    """PyTorch skips a tensor of shape [0], whatever the others' rank. It still counts for the dtype."""
    require(tensors, "needs a tensor")
    dtypes = (reduce(promote_types, set(map(dtype_of, tensors))),)
    shapes = [shape for shape in map(shape_of, tensors) if shape != (0,)]
    if not shapes:
        return Expected((0,), dtypes)
    dim = wrap_dim(dim, len(shapes[0]))
    others = {(shape[:dim], shape[dim + 1 :]) for shape in shapes}
    require(len(others) == 1, f"the tensors' sizes may differ only in dimension {dim}")
    return Expected(with_size(shapes[0], dim, sum(shape[dim] for shape in shapes)), dtypes)


@result_of("constant_pad_nd")
def pad(x: SSAValue, amounts: Shape, value: Any) -> Expected:
    """The amounts are pairs of before and after, from the last dimension backwards."""
    require(len(amounts) % 2 == 0 and len(amounts) <= 2 * rank_of(x), "pad must be at most one pair for each dimension")
    shape = list(shape_of(x))
    for position, amount in enumerate(amounts):
        shape[-1 - position // 2] += amount
    return like(x, shape)
