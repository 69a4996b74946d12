"""What each step of a kernel costs, in nanoseconds. docs/time.md credits the measurements."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ttc.dialects.tt.target import DEFAULT_TARGET, Target

DISPATCH = 40_000  # What a call costs the host, which works beside the chip.
_FAST_GELU = 200  # A guess: its table has no measurement. It is as many instructions as the cheapest functions that do.


@dataclass(frozen=True)
class ProductRates:
    launch: float
    each_pass: float  # Of the matrix unit over two tiles: 16 cycles.
    multiply: float  # For each product of two tiles, besides the passes.
    unpack_kb: float
    pack: float  # For each tile of 16-bit sums, after each step.
    latency: float  # Of fetching one step's operand.
    read: float  # For each tile that is not in shards.
    multicast_kb: float
    dram_kb: float
    write_kb: float  # To DRAM.


@dataclass(frozen=True)
class StreamRates:
    """For the kernels that pass over their data once."""

    launch: float
    dram_latency: float
    dram_kb: float
    l1_kb: float
    row: float  # For each row of a row-major tensor that a core reads or writes.
    # For each tile of the busiest core, by the kind of work.
    elementwise: float
    heads: float
    layout: float
    norm: float
    shard: float
    shuffle: float
    norm_row: float  # For each row of tiles.
    unshard_kb: float


@dataclass(frozen=True)
class WindowRates:
    launch: float
    weight_kb: float  # That one core sends to the others.
    own_tile: float  # For each tile of windows, if a core has all their channels.
    shared_tile: float  # If it passes them to the cores that have the others.
    halo_tile: float


@dataclass(frozen=True)
class Rates:
    products: ProductRates
    streams: StreamRates
    windows: WindowRates
    functions: dict[str, float]  # The vector unit's time for one tile. "other" is the median.

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Rates:
        products, streams, windows = (fields[name] for name in ("products", "streams", "windows"))
        return cls(ProductRates(**products), StreamRates(**streams), WindowRates(**windows), fields["functions"])


FILE = Path(__file__).with_name("rates.json")  # tools/fit_times writes it.
RATES = {chip: Rates.from_json(fields) for chip, fields in json.loads(FILE.read_bytes()).items()}


def rates_of(target: Target) -> Rates:
    return RATES.get(target.name, RATES[DEFAULT_TARGET])


def function_time(names: Iterable[str], target: Target) -> float:
    functions = rates_of(target).functions | {"gelu_fast": _FAST_GELU}
    return sum(functions.get(name.removesuffix("_tanh"), functions["other"]) for name in names)


def overlapped(*times: float) -> float:
    """The time of steps that run side by side, but hinder each other a little."""
    return float(sum(time**4 for time in times) ** 0.25)
