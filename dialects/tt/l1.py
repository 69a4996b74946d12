"""Estimates of what tensors take of each core's L1. driver/trial.py then finds out whether a plan really fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from ttc.dialects.tensors import ceil_div, divisors
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import SHARDED, TILE_SIZE, Layout, Memory, Place, Shards, Spec, tile_bytes, whole_tiles

_ALIGNMENT = 16  # Of a row in L1, in bytes.
_SHARES = (0.6, 0.25)  # A kernel's buffers compete with the tensors in L1, so there is a smaller choice too.
_LONG_ROW = 32  # In tiles. Shorter ones have weights too small to be worth sharding over DRAM.
_SCHEMES = {memory: scheme for scheme, memory in SHARDED.items()}

T = TypeVar("T")


def fastest_that_fit(buffers: Mapping[T, int], time: Callable[[T], float], target: Target) -> list[T]:
    """Of a kernel's settings, each with the bytes of its buffers, the fastest within each share of L1."""
    by_time = sorted((x for x, size in buffers.items() if size <= max(_SHARES) * target.l1), key=time)
    best = (next((x for x in by_time if buffers[x] <= share * target.l1), None) for share in _SHARES)
    return list(dict.fromkeys(filter(None, best)))


def in_blocks(spec: Spec, target: Target) -> Place | None:
    """The block shards of a tensor, if it is large enough for any. Each shape has one kind, so that ops agree on it."""
    rows, columns = spec.tiles
    height = ceil_div(rows, target.grid[1])
    across = max(count for count in range(1, target.grid[0] + 1) if columns % count == 0)
    if spec.layout != Layout.TILE or min(rows, across) < 2 or spec.shape[-1] % TILE_SIZE:
        return None
    return Place(Memory.L1_BLOCK_SHARDED, Shards(across, ceil_div(rows, height), height, columns // across))


def along_a_row(spec: Spec, columns: int) -> Spec:
    """In equal width shards, on as many as it can of the first row's cores."""
    cores = max(count for count in divisors(spec.tiles[1]) if count <= columns)
    return spec.at(Place(Memory.L1_WIDTH_SHARDED, Shards(cores, 1, spec.tiles[0], spec.tiles[1] // cores)))


def own_shards(spec: Spec, target: Target) -> Place | None:
    """Those in which norms and elementwise ops can work: blocks, or for one long row of tiles those of its products."""
    rows, columns = spec.tiles
    if rows == 1 and columns >= _LONG_ROW and spec.layout == Layout.TILE and spec.shape[-1] % TILE_SIZE == 0:
        place = along_a_row(spec, target.grid[0]).place
        return place if place.shards and place.shards.columns > 1 else None
    return in_blocks(spec, target)


def by_sequence(spec: Spec) -> Spec:
    """[1, batch, heads, size] with a core for each sequence, in the order in which the decoding kernels count them."""
    batch, (rows, columns) = math.prod(spec.shape[:-2]), spec.tiles
    return spec.at(Place(Memory.L1_HEIGHT_SHARDED, Shards(batch, 1, rows // batch, columns)))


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


def cores_holding(spec: Spec, target: Target) -> int:
    """Those that have a shard of a sharded tensor."""
    return math.prod(spec.shards[:2] if spec.shards else cores_used(spec, _SCHEMES[spec.memory], target))


def row_bytes(spec: Spec) -> int:
    return ceil_div(spec.nbytes // math.prod(spec.padded_shape[:-1]), _ALIGNMENT) * _ALIGNMENT


def bytes_per_core(spec: Spec, target: Target) -> int:
    if spec.shards:
        return spec.shards.height * spec.shards.width * tile_bytes(spec.dtype)
    if spec.memory in _SCHEMES:
        pixel_cores, channel_cores = cores_used(spec, _SCHEMES[spec.memory], target)
        rows = whole_tiles(ceil_div(math.prod(spec.shape[:-1]), pixel_cores))
        return rows * ceil_div(row_bytes(spec), channel_cores)
    if spec.layout == Layout.ROW_MAJOR:
        return ceil_div(math.prod(spec.shape[:-1]), target.cores) * row_bytes(spec)
    tiles = math.prod(spec.padded_shape) // TILE_SIZE**2
    return ceil_div(tiles, target.cores) * spec.nbytes // tiles
