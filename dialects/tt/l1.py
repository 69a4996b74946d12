"""Estimates of what tensors take of each core's L1. The trial has the last word."""

from __future__ import annotations

import math

from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import SHARDED, TILE_SIZE, Layout, Spec, whole_tiles

_ALIGNMENT = 16  # Of a row in L1, in bytes.
_SCHEMES = {memory: scheme for scheme, memory in SHARDED.items()}


def ceil_div(size: int, count: int) -> int:
    return -(-size // count)


def cores_used(spec: Spec, scheme: str, target: Target) -> tuple[int, int]:
    """Over how many cores an image's pixels are spread, and over how many its channels."""
    most = {"height": (target.cores, 1), "block": target.grid[::-1], "width": (1, target.cores)}[scheme]
    tiles = (ceil_div(size, TILE_SIZE) for size in (math.prod(spec.shape[:-1]), spec.shape[-1]))
    down, across = (ceil_div(count, ceil_div(count, limit)) for count, limit in zip(tiles, most, strict=True))
    return down, across


def row_bytes(spec: Spec) -> int:
    return ceil_div(spec.nbytes // math.prod(spec.padded_shape[:-1]), _ALIGNMENT) * _ALIGNMENT


def bytes_per_core(spec: Spec, target: Target) -> int:
    if spec.memory in _SCHEMES:
        down, across = cores_used(spec, _SCHEMES[spec.memory], target)
        return whole_tiles(ceil_div(math.prod(spec.shape[:-1]), down)) * ceil_div(row_bytes(spec), across)
    if spec.layout == Layout.ROW_MAJOR:
        return ceil_div(math.prod(spec.shape[:-1]), target.cores) * row_bytes(spec)
    tiles = math.prod(spec.padded_shape) // TILE_SIZE**2
    return ceil_div(tiles, target.cores) * spec.nbytes // tiles
