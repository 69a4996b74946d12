"""Estimates of what tensors take of each core's L1. driver/trial.py then finds out whether a plan really fits."""

from __future__ import annotations

import math

from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import SHARDED, TILE_SIZE, Layout, Spec, whole_tiles

_ALIGNMENT = 16  # Of a row in L1, in bytes.
_SCHEMES = {memory: scheme for scheme, memory in SHARDED.items()}


def ceil_div(size: int, count: int) -> int:
    return -(-size // count)


def _cores_for(size: int, available: int) -> int:
    """How many cores get some of a dimension, if its tiles are dealt out in equal runs."""
    tiles = ceil_div(size, TILE_SIZE)
    tiles_per_core = ceil_div(tiles, available)
    return ceil_div(tiles, tiles_per_core)


def cores_used(spec: Spec, scheme: str, target: Target) -> tuple[int, int]:
    """Over how many cores an image's pixels are spread, and over how many its channels."""
    columns, rows = target.grid
    available = {"height": (target.cores, 1), "block": (rows, columns), "width": (1, target.cores)}
    for_pixels, for_channels = available[scheme]
    return _cores_for(math.prod(spec.shape[:-1]), for_pixels), _cores_for(spec.shape[-1], for_channels)


def row_bytes(spec: Spec) -> int:
    return ceil_div(spec.nbytes // math.prod(spec.padded_shape[:-1]), _ALIGNMENT) * _ALIGNMENT


def bytes_per_core(spec: Spec, target: Target) -> int:
    if spec.memory in _SCHEMES:
        pixel_cores, channel_cores = cores_used(spec, _SCHEMES[spec.memory], target)
        rows = whole_tiles(ceil_div(math.prod(spec.shape[:-1]), pixel_cores))
        return rows * ceil_div(row_bytes(spec), channel_cores)
    if spec.layout == Layout.ROW_MAJOR:
        return ceil_div(math.prod(spec.shape[:-1]), target.cores) * row_bytes(spec)
    tiles = math.prod(spec.padded_shape) // TILE_SIZE**2
    return ceil_div(tiles, target.cores) * spec.nbytes // tiles
