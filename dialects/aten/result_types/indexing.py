"""Result types of the ops that read or write a tensor at given indices."""

from __future__ import annotations

import math
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.rule import Expected, like, result_of, wrap_dim
from ttc.dialects.call import require
from ttc.dialects.tensors import broadcast, dtype_of, rank_of, shape_of, with_size

_MASKS = ("i1", "ui8")


@result_of("embedding")
def embedding(table: SSAValue, indices: SSAValue, *_: Any) -> Expected:
    require(rank_of(table) == 2, "the weight must have 2 dimensions")
    return like(table, (*shape_of(indices), shape_of(table)[1]))


@result_of("gather")
def gather(x: SSAValue, dim: int, index: SSAValue, *_: Any) -> Expected:
    wrap_dim(dim, rank_of(x))
    return like(x, shape_of(index))


@result_of("index_select")
def index_select(x: SSAValue, dim: int, index: SSAValue) -> Expected:
    shape = shape_of(x)
    dim = wrap_dim(dim, len(shape))
    return like(x, with_size(shape, dim, math.prod(shape_of(index))) if shape else ())


@result_of("index.Tensor")
def index(x: SSAValue, indices: tuple[SSAValue | None, ...]) -> list[Expected | None]:
    """The indices broadcast. Their shape replaces the indexed dimensions if those are adjacent, or else comes first."""
    shape, given = shape_of(x), {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(dtype_of(index) in _MASKS for index in given.values()):
        return [None]  # The shape depends on the mask's values.
    require(given and len(indices) <= len(shape), f"needs from 1 to {len(shape)} indices")
    kept = [size for dim, size in enumerate(shape) if dim not in given]
    are_adjacent = max(given) - min(given) + 1 == len(given)
    start = min(given) if are_adjacent else 0
    return [like(x, (*kept[:start], *broadcast(*map(shape_of, given.values())), *kept[start:]))]


@result_of("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_add")
@result_of("index_put", "select_scatter", "slice_scatter")
def update(x: SSAValue, *_: Any) -> Expected:
    return like(x)
