"""The time of kernels that pass over their data once: the busiest core's work, and the traffic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from ttc.dialects.tensors import ceil_div
from ttc.dialects.tt.l1 import cores_holding
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.rates import overlapped, rates_of
from ttc.dialects.tt.types import INTERLEAVED, TILE_SIZE, Layout, Memory, Spec

Work = Literal["elementwise", "heads", "layout", "norm", "shard", "shuffle"]

_BY_ROWS = ("heads", "layout", "norm")  # These give each core whole rows of tiles.
_SHARDED_NORM = 35_200  # The one time that was published for such a kernel. No estimate goes below it.


def traffic_time(tensors: Iterable[Spec], target: Target) -> float:
    """Reading or writing each of these once. A core's own shard costs nothing."""
    rates = rates_of(target).streams
    per_kb = {Memory.DRAM: rates.dram_kb, Memory.L1: rates.l1_kb}
    return sum(x.nbytes / 1024 * per_kb.get(x.memory, 0) for x in tensors)


def busiest_core(work: Work, tensors: Sequence[Spec], target: Target) -> tuple[int, int]:
    """How many tiles it has, and how many cores work."""
    largest = max(tensors, key=lambda x: math.prod(x.padded_shape))
    tiles = ceil_div(math.prod(largest.padded_shape), TILE_SIZE**2)
    if holders := [cores_holding(x, target) for x in tensors if x.is_sharded]:
        return ceil_div(tiles, min(holders)), min(holders)
    units = tensors[0].tiles[0] if work in _BY_ROWS else tiles
    return ceil_div(tiles * ceil_div(units, target.cores), units), min(units, target.cores)


def stream_time(work: Work, tensors: Sequence[Spec], target: Target, function: float = 0) -> float:
    """`tensors` are the operands and then the results. `function` is the vector unit's time for one tile."""
    rates, (tiles, cores) = rates_of(target).streams, busiest_core(work, tensors, target)
    rows = sum(math.prod(x.shape[:-1]) for x in tensors if x.layout == Layout.ROW_MAJOR and x.memory in INTERLEAVED)
    waiting = rates.launch + rates.dram_latency * any(x.memory == Memory.DRAM for x in tensors)
    per_tile: float = getattr(rates, work)
    moving = tiles * per_tile + rows / cores * rates.row
    return waiting + moving + overlapped(traffic_time(tensors, target), tiles * function)


def norm_time(tensors: Sequence[Spec], target: Target) -> float:
    x = tensors[0]
    rows = x.shards.height if x.shards else ceil_div(x.tiles[0], target.cores)
    time = stream_time("norm", tensors, target) + rows * rates_of(target).streams.norm_row
    return max(time, _SHARDED_NORM) if x.is_sharded else time


def move_time(before: Spec, after: Spec, target: Target) -> float:
    """From one place on the device to another."""
    gathering = after.nbytes / 1024 * rates_of(target).streams.unshard_kb if after.memory == Memory.L1 else 0
    return stream_time("shard", (before, after), target) + gathering
