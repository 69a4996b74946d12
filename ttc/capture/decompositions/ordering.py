"""Ops that go by the order of the elements, in terms of sorting, comparing and gathering."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ttc.capture.decompositions.arithmetic import doublings, shifted
from ttc.capture.decompositions.table import decomposes, positions
from ttc.capture.private import assert_async

Pair = tuple[Tensor, Tensor]


@decomposes("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Pair:
    values, index = (part.narrow(dim, k - 1, 1) if x.dim() else part for part in x.sort(dim))
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


@decomposes("median.dim")
def median(x: Tensor, dim: int, keepdim: bool = False) -> Pair:
    """The lower of the middle elements. A row that holds a NaN gives its first NaN."""
    middle = (x.shape[dim] + 1) // 2 if x.dim() else 1
    _, index = kthvalue(x, middle, dim, keepdim=True)
    if x.is_floating_point():
        has_nan, first = x.isnan().max(dim, keepdim=True)
        index = torch.where(has_nan, first, index)
    values = x.gather(dim, index)
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


@decomposes("median")
def median_of_all(x: Tensor) -> Any:
    return median(x.reshape(-1), 0)[0] if x.numel() else NotImplemented


@decomposes("nanmedian.dim")
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> Pair:
    """A sort puts the NaNs last."""
    if not x.dim() or not x.is_floating_point():
        return median(x, dim, keepdim)
    middle = (((~x.isnan()).sum(dim, keepdim=True) - 1) // 2).clamp(min=0)
    values, index = (part.gather(dim, middle) for part in x.sort(dim))
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


@decomposes("nanmedian")
def nanmedian_of_all(x: Tensor) -> Any:
    return nanmedian(x.reshape(-1), 0)[0] if x.numel() else NotImplemented


@decomposes("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the commonest elements, and the last place that holds it."""
    if not x.numel():
        return NotImplemented
    if not x.dim():
        return x.clone(), torch.zeros((), dtype=torch.int64)
    values, index = x.movedim(dim, -1).sort(-1)
    end_of_longest_run = (positions(values, -1) - searchsorted(values, values)).argmax(-1, keepdim=True)
    values, index = (part.gather(-1, end_of_longest_run).movedim(-1, dim) for part in (values, index))
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))


@decomposes("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.numel() or not x.dim() or not size:
        return torch.full((size, x.dim()), fill_value)
    flat = searchsorted((x != 0).reshape(-1).cumsum(0), torch.arange(size), right=True)
    places = [flat // math.prod(x.shape[dim + 1 :]) % x.shape[dim] for dim in range(x.dim())]
    return torch.where((flat < x.numel())[:, None], torch.stack(places, -1), fill_value)


def _running_extreme(at_least: Any, x: Tensor, dim: int) -> Pair:
    """`cummax` or `cummin`. Of equal elements the last wins, and a NaN beats any number."""
    index = (positions(x, dim) if x.dim() else torch.zeros((), dtype=torch.int64)).expand(x.shape)
    for distance in doublings(x, dim):
        earlier = shifted(x, dim, distance)
        wins = at_least(x, earlier) | x.isnan()
        x, index = torch.where(wins, x, earlier), torch.where(wins, index, shifted(index, dim, distance))
    return x.clone(), index.contiguous()


decomposes("cummax")(partial(_running_extreme, torch.ge))
decomposes("cummin")(partial(_running_extreme, torch.le))


@decomposes("searchsorted.Tensor", "searchsorted.Scalar")
def searchsorted(
    bounds: Tensor, x: Any, *, out_int32: bool = False, right: bool = False, side: Any = None, sorter: Any = None
) -> Tensor:
    """A binary search for every element at once."""
    x = x if torch.is_tensor(x) else torch.full((), x)
    size = bounds.shape[-1]
    if sorter is not None:
        bounds = bounds.gather(-1, sorter)
    wanted = (x.reshape(-1) if bounds.dim() == 1 else x).to(torch.result_type(bounds, x))
    passed = torch.zeros(wanted.shape, dtype=torch.int64)
    for step in reversed(range(int(size).bit_length())):
        tried = passed + 2**step
        bound = bounds.gather(-1, tried.clamp(max=size) - 1)
        stops = bound > wanted if right or side == "right" else bound >= wanted
        passed = torch.where(stops | (tried > size), passed, tried)
    return passed.reshape(x.shape).to(torch.int32 if out_int32 else torch.int64)


@decomposes("bucketize.Tensor", "bucketize.Scalar")
def bucketize(x: Any, bounds: Tensor, **options: bool) -> Tensor:
    return searchsorted(bounds, x, **options)


@decomposes("repeat_interleave.Tensor")
def repeat_interleave(counts: Tensor, *, output_size: int | None = None) -> Any:
    if output_size is None:
        return NotImplemented
    assert_async(counts.sum() == output_size, "output_size must be the sum of the repeats")
    return searchsorted(counts.cumsum(0), torch.arange(output_size), right=True).to(counts.dtype)
