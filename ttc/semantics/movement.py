"""Ops that rearrange or select elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ttc.semantics.api import models
from ttc.semantics.sampling import upsample_bilinear
from ttc.semantics.tensor import (
    ALL_FLOATS,
    BF16,
    F32,
    NUMBERS,
    ROW_MAJOR,
    TILE,
    TILE_SIZE,
    U32,
    Config,
    Constant,
    Tensor,
    check,
    computed,
    require,
    unpacked,
)


@models("reshape")
def reshape(x: Tensor, shape: Sequence[int] | Config, padded_shape: Config | None = None) -> Tensor:
    """ttnn copies for some shapes. This always gives a view, which is the case that can go wrong."""
    if isinstance(shape, Config):  # Given with the padded shape, it can take in the padding.
        rows = x.padded(-2).to(x.data.dtype)
        expected = [list(rows.shape)], [list(x.padded(-1, -2).shape)]
        given = list(shape.args), padded_shape and list(padded_shape.args)
        require(given == expected, "only whole rows of tiles are modelled")
        return x.moved(rows, view=True)
    return x.moved(x.data.reshape(list(shape)), view=True)


@models("permute")
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    check(x, NUMBERS, None)
    return x.moved(unpacked(x).permute(list(dims)).contiguous())


@models("slice")
def slice_(
    x: Tensor, starts: Any, ends: Any, steps: Sequence[int] = (), *, slice_dim: int = 0, num_devices: int = 1
) -> Tensor:
    """Given tensors, the kernel reads only the starts, and gives one part in `num_devices` along `slice_dim`."""
    if isinstance(starts, Tensor):
        check(x, ALL_FLOATS)
        start, length = int(starts.values[slice_dim]), x.shape[slice_dim] // num_devices
        is_tiled = start % TILE_SIZE == 0 and length % TILE_SIZE == 0
        require(starts.values.sum() == start and is_tiled, "only whole tiles are modelled")
        return x.moved(x.data.narrow(slice_dim, start, length).contiguous())
    check(x, NUMBERS, None)
    return x.moved(x.data[tuple(map(slice, starts, ends, steps))].contiguous())


@models("concat")
def concat(parts: Sequence[Tensor], dim: int) -> Tensor:
    for part in parts:
        check(part, (parts[0].dtype,), parts[0].layout)
    return parts[0].moved(torch.cat([part.data for part in parts], dim))


@models("repeat")
def repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    check(x, NUMBERS, None)
    return x.moved(x.data.repeat(list(repeats)))


@models("upsample")
def upsample(x: Tensor, scale_factor: Sequence[int], *, mode: str = "nearest", **settings: Any) -> Tensor:
    if mode == "bilinear":
        return upsample_bilinear(x, scale_factor, **settings)
    check(x, NUMBERS, ROW_MAJOR)
    return x.moved(x.data.repeat_interleave(scale_factor[0], 1).repeat_interleave(scale_factor[1], 2))


@models("pad")
def pad(x: Tensor, padding: Sequence[tuple[int, int]], value: float) -> Tensor:
    check(x, NUMBERS, None)
    padded_dims = [amounts for amounts in padding if any(amounts)]
    require(len(x.shape) <= 4 and len(padded_dims) <= 3, "pads at most three of at most four dimensions")
    require(x.layout == ROW_MAJOR or not any(before for before, _ in padding), "in tiles, padding can only follow")
    require(value == 0 or (x.dtype, x.layout) != (F32, ROW_MAJOR), "a float32 value other than zero is spoiled")
    return x.moved(F.pad(x.data, [size for pair in reversed(padding) for size in pair], value=value))


def _indices(index: Tensor, layout: Constant, count: int) -> torch.Tensor:
    """The indices, checked against `count`. ttnn checks nothing, and would read memory that is not the tensor's."""
    check(index, (U32,), layout)
    if (outside := index.data >= count).any():
        raise IndexError(f"index {index.data[outside][0].int().item()} is out of range for a size of {count}")
    return index.data


@models("gather")
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    check(x, NUMBERS)
    require(len(x.shape) >= 2, "the tensor must have at least two dimensions")
    return x.moved(x.data.gather(dim, _indices(index, TILE, x.shape[dim])))


@models("scatter")
def scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, *, reduce: str | None = None) -> Tensor:
    check(x, NUMBERS, ROW_MAJOR)
    check(source, (x.dtype,), ROW_MAJOR)
    places = _indices(index, ROW_MAJOR, x.shape[dim])
    if reduce is None:
        common = torch.result_type(x.data, source.data)  # They differ if only one may hold undefined elements.
        return x.moved(x.data.to(common).scatter(dim, places, source.data.to(common)))
    combined = x.values.scatter_reduce(dim, places, source.values, {"add": "sum", "multiply": "prod"}[reduce])
    return computed(combined, x.dtype, ROW_MAJOR)


@models("embedding")
def embedding(index: Tensor, table: Tensor, *, layout: Constant = ROW_MAJOR) -> Tensor:
    check(table, (BF16,), ROW_MAJOR)
    require(len(index.shape) <= 2, "the indices must have at most two dimensions")
    return Tensor(table.data[_indices(index, ROW_MAJOR, table.shape[0])], BF16, layout)
