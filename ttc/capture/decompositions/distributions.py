"""Random numbers of the rarer distributions, each a function of one of those in randomness.py."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ttc.capture.decompositions.table import decomposes

_RAREST_SUCCESS = 1e-6  # Below this chance, the counts of trials have more digits than a float32.


@decomposes("cauchy")
def cauchy(x: Tensor, median: float = 0, sigma: float = 1) -> Any:
    if x.dtype == torch.float64:
        return NotImplemented
    angle = math.pi * (torch.rand_like(x, dtype=torch.float32) - 0.5)
    return (angle.tan() * sigma + median).to(x.dtype)


@decomposes("log_normal")
def log_normal(x: Tensor, mean: float = 1, std: float = 2) -> Any:
    if x.dtype == torch.float64:
        return NotImplemented
    return (torch.randn_like(x, dtype=torch.float32) * std + mean).exp().to(x.dtype)


@decomposes("geometric")
def geometric(x: Tensor, p: float) -> Any:
    if not _RAREST_SUCCESS <= p < 1:
        return NotImplemented
    failures = (-torch.rand_like(x, dtype=torch.float32)).log1p() / math.log1p(-p)
    return (failures.floor() + 1).to(x.dtype)


@decomposes("rrelu_with_noise_functional")
def rrelu(
    x: Tensor, noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: Any = None
) -> Any:
    """The second result holds each element's slope, for the gradient."""
    if generator is not None:
        return NotImplemented
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, torch.rand_like(x) * (upper - lower) + lower, 1)
    return x * slopes, slopes
