"""What each step of a kernel costs, in nanoseconds. docs/time.md credits the measurements."""

from __future__ import annotations

from dataclasses import dataclass

from ttc.dialects.tt.target import Target

DISPATCH = 40_000  # What a call costs the host, which works beside the chip.


@dataclass(frozen=True)
class ProductRates:
    launch: float
    multiply: float  # For each product of two tiles, besides 16 for each pass of the matrix unit.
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
class Rates:
    products: ProductRates
    streams: StreamRates


WORMHOLE = Rates(
    ProductRates(3454, 7.38, 18.75, 9.37, 521, 40.8, 35.9, 10.4, 12.0),
    StreamRates(551, 2912, 4.8, 2.95, 41.6, 131, 238, 352, 1061, 76.2, 1339, 1724, 4.93),
)

# What the vector unit takes for one tile: the function's measured time, less that of the plainest op.
_FUNCTIONS = {
    **{"add": 0, "subtract": 0, "rsub": 0, "multiply": 870, "divide": 1590, "pow": 3580, "where": 1140},
    **{"gelu": 2740, "gelu_tanh": 2740, "silu": 1400, "sigmoid": 1320, "tanh": 410, "erf": 1640, "mish": 1790},
    **{"exp": 480, "log": 790, "sqrt": 740, "rsqrt": 850, "reciprocal": 430, "sin": 750, "cos": 1010},
    **{"relu": 140, "relu6": 270, "abs": 140, "neg": 140, "hardsigmoid": 320, "hardswish": 570, "typecast": 0},
}
_OTHER_FUNCTION = 700  # About the median of those that were measured.


def rates_of(target: Target) -> Rates:
    return WORMHOLE


def function_time(*names: str) -> float:
    return sum(_FUNCTIONS.get(name, _OTHER_FUNCTION) for name in names)


def overlapped(*times: float) -> float:
    """The time of steps that run side by side, but hinder each other a little."""
    return float(sum(time**4 for time in times) ** 0.25)
