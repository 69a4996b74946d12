"""Bilinear interpolation of channels-last images."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF16,
    FLOATS,
    ROW_MAJOR,
    TILE_SIZE,
    Config,
    Tensor,
    check,
    check_precise,
    computed,
    require,
    without_low_bits,
)


def _interpolated(x: Tensor, lines: torch.Tensor, columns: torch.Tensor, config: Config | None) -> Tensor:
    """The images at these places, in pixels. The four weights are cut short to bfloat16, and a zero hides any pixel."""
    check(x, (BF16,), ROW_MAJOR)
    check_precise(config)
    batch, height, width, channels = x.shape
    require(channels % TILE_SIZE == 0, "the channels must fill whole tiles")
    images, total = torch.arange(batch)[:, None, None], torch.zeros(())
    for line in (lines.floor(), lines.floor() + 1):
        for column in (columns.floor(), columns.floor() + 1):
            inside = (line >= 0) & (line < height) & (column >= 0) & (column < width)
            share = (1 - (line - lines).abs()) * (1 - (column - columns).abs())
            weight = without_low_bits(share.where(inside, 0), 16)[..., None]
            pixels = x.values[images, line.where(inside, 0).long(), column.where(inside, 0).long()]
            total = total + weight * pixels.where(weight != 0, 0)
    return computed(total, BF16, ROW_MAJOR)


def upsample_bilinear(x: Tensor, factors: Sequence[int], compute_kernel_config: Config | None = None) -> Tensor:
    lines, columns = (
        ((torch.arange(size * factor) + 0.5) / factor - 0.5).clamp(0, size - 1)
        for size, factor in zip(x.shape[1:3], factors, strict=True)
    )
    return _interpolated(x, lines[:, None], columns, compute_kernel_config)


@models("grid_sample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: bool = False, compute_kernel_config: Config | None = None
) -> Tensor:
    check(grid, FLOATS, ROW_MAJOR)
    columns, lines = (
        coordinates * ((size - align_corners) / 2) + (size - 1) / 2
        for coordinates, size in zip(grid.values.unbind(-1), x.shape[2:0:-1], strict=True)
    )
    return _interpolated(x, lines, columns, compute_kernel_config)
