"""Random numbers of each distribution, from uniform ones in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ttc.capture.decompositions.table import decomposes, made_like
from ttc.capture.private import assert_async

Size = Sequence[int]

_ON_THE_DEVICE = (torch.float32, torch.bfloat16, torch.float16)


def _uniform(size: Size) -> Tensor:
    return torch.rand(size, dtype=torch.float32)


def _exponential(size: Size) -> Tensor:
    return -(-_uniform(size)).log1p()


@decomposes("rand")
def rand(size: Size, *, dtype: torch.dtype | None = None, **_: Any) -> Any:
    """Round down to a narrower float, since rounding to the nearest could give 1.0."""
    if dtype not in (torch.bfloat16, torch.float16):
        return NotImplemented
    steps = 2 / torch.finfo(dtype).eps
    return ((_uniform(size) * steps).floor() / steps).to(dtype)


@decomposes("randn")
def randn(size: Size, *, dtype: torch.dtype | None = None, **_: Any) -> Any:
    if (dtype := dtype or torch.get_default_dtype()) not in _ON_THE_DEVICE:
        return NotImplemented
    return ((2 * _exponential(size)).sqrt() * (2 * math.pi * _uniform(size)).cos()).to(dtype)


@decomposes("rand_like")
def rand_like(x: Tensor, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return made_like(x, partial(torch.rand, dtype=dtype or x.dtype))


@decomposes("randn_like")
def randn_like(x: Tensor, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return made_like(x, partial(torch.randn, dtype=dtype or x.dtype))


@decomposes("uniform")
def uniform(x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    drawn = rand_like(x) * (high - low) + low
    return torch.where(drawn < high, drawn, low)  # Rounding can reach `high`.


@decomposes("normal_functional")
def normal_like(x: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    return randn_like(x) * std + mean


@decomposes("normal.float_float")
def normal_of_size(mean: float, std: float, size: Size, **options: Any) -> Tensor:
    return torch.randn(size, dtype=options.get("dtype")) * std + mean


@decomposes("normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor")
def normal(mean: Any, std: Any = 1) -> Any:
    return randn_like(mean + std) * std + mean


@decomposes("exponential")
def exponential(x: Tensor, rate: float = 1) -> Any:
    return (made_like(x, _exponential) / rate).to(x.dtype) if x.dtype in _ON_THE_DEVICE else NotImplemented


@decomposes("bernoulli", "bernoulli.p", "bernoulli.Tensor")
def bernoulli(x: Tensor, p: Any = None) -> Tensor:
    return (made_like(x, _uniform) < (x if p is None else p)).to(x.dtype)


@decomposes("native_dropout")
def dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False or p == 0:
        return x.clone(), torch.ones(x.shape, dtype=torch.bool)
    kept = made_like(x, _uniform) >= p
    scale = 0 if p == 1 else 1 / (1 - p)
    scaled = x.to(torch.promote_types(x.dtype, torch.float32)) * scale
    return torch.where(kept, scaled.to(x.dtype), 0), kept


@decomposes("randint.low")
def randint(low: int, high: int, size: Size, *, dtype: torch.dtype | None = None, **_: Any) -> Any:
    """Two draws give 31 bits, whose remainder has no bias that matters for a range of up to 24 bits."""
    if high - low > 2**24:
        return NotImplemented
    bits = (_uniform(size) * 2**15).long() * 2**16 + (_uniform(size) * 2**16).long()
    return (bits % (high - low) + low).to(dtype or torch.int64)


@decomposes("randint")
def randint_from_zero(high: int, size: Size, **options: Any) -> Any:
    return randint(0, high, size, **options)


@decomposes("randint_like", "randint_like.low_dtype")
def randint_like(x: Tensor, *bounds: int, dtype: torch.dtype | None = None, **_: Any) -> Any:
    low = bounds[0] if len(bounds) > 1 else 0
    return randint(low, bounds[-1], x.shape, dtype=dtype or x.dtype)


@decomposes("randperm")
def randperm(count: int, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return _uniform([count]).argsort().to(dtype or torch.int64)


@decomposes("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool = False) -> Tensor:
    """Without replacement, divide each weight by an exponential random number and take the largest quotients."""
    weights = weights.float()
    valid = (weights.amin(-1) >= 0) & (weights.amax(-1) > 0) & (weights.amax(-1) < math.inf)
    assert_async(valid.all(), "the probabilities must be finite, not negative and not all zero")
    if replacement and count > 1:
        bounds = weights.cumsum(-1)
        return torch.searchsorted(bounds, (1 - _uniform([*weights.shape[:-1], count])) * bounds[..., -1:])
    quotients = weights / _exponential(weights.shape).clamp(min=2**-26)
    return quotients.argmax(-1, keepdim=True) if count == 1 else quotients.topk(count).indices
