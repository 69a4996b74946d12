"""Sampling of images, and the results of a convolution's gradient."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch._decomp import decomposition_table

from ttc.capture.decompositions.table import aten, decomposes

decomposes("grid_sampler_2d")(decomposition_table[aten.grid_sampler_2d.default])


@decomposes("convolution_backward")
def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *arguments: Any) -> Any:
    """An op in the IR has all its results. The lowering computes only those that are used."""
    *settings, wanted = arguments
    if all(wanted):
        return NotImplemented
    results = aten.convolution_backward.default(gradient, x, weight, [gradient.shape[1]], *settings, [True] * 3)
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))
