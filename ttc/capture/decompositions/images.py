"""Sampling of images."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ttc.capture.decompositions.table import decomposes

_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_SHARPNESS = -0.75  # Of PyTorch's cubic kernel.


def _confined(place: Tensor, size: int, padding: int, align_corners: bool) -> Tensor:
    """Bring coordinates into the image, as the padding mode says."""
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    if padding == _REFLECTION and span > 0:
        place = low + span - ((place - low).abs().fmod(2 * span) - span).abs()
    if padding == _ZEROS:
        return place
    # Unlike `clamp`, this has no gradient on the border itself.
    return torch.where(place > 0, torch.where(place < size - 1, place, size - 1), 0)


def _taps(grid: Tensor, size: int, mode: int, padding: int, align_corners: bool) -> tuple[Tensor, Tensor]:
    """The places that each sample reads along one dimension, and their weights. Both have the taps first."""
    place = (grid + 1) * ((size - 1) / 2) if align_corners else (grid + 1) * (size / 2) - 0.5
    if mode != _BICUBIC:
        place = _confined(place, size, padding, align_corners)
    if mode == _NEAREST:
        return place.round()[None], place[None] * 0 + 1
    first = place.detach().floor()
    distances = torch.stack([place - first, first + 1 - place])
    if mode == _BILINEAR:
        return torch.stack([first, first + 1]), 1 - distances
    near = ((_SHARPNESS + 2) * distances - (_SHARPNESS + 3)) * distances * distances + 1
    far = _SHARPNESS * distances * (distances - 1) * (distances - 1)
    places = torch.stack([first + step for step in (0, 1, -1, 2)])
    return _confined(places, size, padding, align_corners).round(), torch.cat([near, far])


@decomposes("grid_sampler_2d")
def grid_sampler_2d(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Any:
    """What ttnn has a kernel for is left to a lowering."""
    if mode == _BILINEAR and padding != _REFLECTION:
        return NotImplemented
    return grid_sampler(x, grid, mode, padding, align_corners)


@decomposes("grid_sampler_3d")
def grid_sampler(x: Tensor, grid: Tensor, *settings: Any) -> Tensor:
    """A weighted sum of pixels, each of which is a row of channels."""
    batch, channels, *sizes = x.shape
    samples = grid.to(torch.promote_types(grid.dtype, torch.float32)).flatten(1, -2)
    rows, weights = torch.arange(batch)[None, :, None], samples.new_ones(1, 1, 1)
    seen = weights.bool()
    for size, coordinates in zip(sizes, reversed(samples.unbind(-1)), strict=True):
        places, shares = _taps(coordinates, size, *settings)
        inside = (places >= 0) & (places < size)
        rows = (rows[:, None] * size + torch.where(inside, places, 0).long().clamp(max=size - 1)).flatten(0, 1)
        weights = (weights[:, None] * shares).flatten(0, 1)
        seen = (seen[:, None] & inside).flatten(0, 1)
    pixels = x.movedim(1, -1).flatten(0, -2).index_select(0, rows.flatten()).reshape(*rows.shape, channels)
    result = (torch.where(seen[..., None], pixels, 0) * weights[..., None]).sum(0).to(x.dtype)
    return result.reshape(*grid.shape[:-1], channels).movedim(-1, 1).contiguous()
