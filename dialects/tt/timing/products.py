"""The time and the buffers of a matrix product: a pipeline of steps along the inner dimension."""

from __future__ import annotations

from typing import NamedTuple

from ttc.dialects.tensors import ceil_div
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.rates import overlapped, rates_of
from ttc.dialects.tt.types import IN_DRAM, DType, Memory, Spec, tile_bytes

_BIAS = 40  # For each tile. It is a guess.
_TRANSPOSE = 100  # Likewise.
_BANK_GAIN = 1.24  # How many times as fast DRAM gives sharded weights. The few cores' arithmetic may not keep up.


class Blocking(NamedTuple):
    """How the cores share a product. All sizes are in tiles."""

    multicast: str  # Which operand goes to several cores at once: "both", "lhs", "rhs" or "none".
    per_core: tuple[int, int]  # The rows and columns of the result that a core makes.
    block: tuple[int, int, int]  # How many of those it makes at a time, and the inner size of each step.
    subblock: tuple[int, int]  # What of a block its registers hold.


class Product(NamedTuple):
    lhs: Spec
    rhs: Spec
    result: Spec
    passes: int
    has_bias: bool
    activation: float  # Its time for one tile.
    sums: DType = DType.F32
    transposes_lhs: bool = False  # Unlike transposing the right operand, that takes a step and a buffer.

    @property
    def matrices(self) -> int:
        """How many different ones the right operand has."""
        return self.rhs.tiles[0] // self.lhs.tiles[1]

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The rows, the inner size and the columns for one of those, in tiles."""
        return self.lhs.tiles[0] // self.matrices, self.lhs.tiles[1], self.rhs.tiles[1]


def tile_product_time(lhs: DType, rhs: DType, subblock: tuple[int, int], passes: int, target: Target) -> float:
    """A larger subblock unpacks fewer operands for each product."""
    rates = rates_of(target).products
    unpacked_kb = (tile_bytes(lhs) / subblock[1] + tile_bytes(rhs) / subblock[0]) / 1024
    return overlapped(rates.each_pass * passes + rates.multiply, rates.unpack_kb * unpacked_kb)


def product_time(product: Product, blocking: Blocking, target: Target) -> float:
    """Each step is as slow as the slowest of fetching either operand, the memories and the arithmetic."""
    rates, l1_kb = rates_of(target).products, rates_of(target).streams.l1_kb
    lhs, rhs, result = product.lhs, product.rhs, product.result
    (rows, inner, columns), (height, width, depth) = product.sizes, blocking.block
    blocks = blocking.per_core[0] // height * (blocking.per_core[1] // width)
    if blocking.multicast == "none":
        lhs_readers = rhs_readers = min(product.matrices, target.cores)
        blocks *= 1 if lhs.shards else ceil_div(product.matrices, target.cores)
    else:
        lhs_readers, rhs_readers = ceil_div(rows, blocking.per_core[0]), ceil_div(columns, blocking.per_core[1])
        blocks *= product.matrices

    def fetch(x: Spec, tiles: int, readers: int) -> tuple[float, float]:
        """One core's time, and that of the memory for all the readers."""
        if x.memory == Memory.L1_HEIGHT_SHARDED:  # The core has it.
            return 0, 0
        kb = tiles * tile_bytes(x.dtype) / 1024
        if x.memory == Memory.DRAM_WIDTH_SHARDED:
            if blocking.multicast == "both":
                return fetch(x.at(IN_DRAM), tiles, readers)
            return rates.latency, readers * kb * rates.dram_kb / _BANK_GAIN  # Each core reads the bank beside it.
        own = rates.latency + kb * rates.multicast_kb + (0 if x.is_sharded else tiles * rates.read)
        return own, readers * kb * {Memory.DRAM: rates.dram_kb, Memory.L1: l1_kb}.get(x.memory, 0)

    lhs_fetch, lhs_memory = fetch(lhs, height * depth, lhs_readers)
    rhs_fetch, rhs_memory = fetch(rhs, depth * width, rhs_readers)
    load = overlapped(lhs_fetch, rhs_fetch, lhs_memory + rhs_memory)
    each = tile_product_time(lhs.dtype, rhs.dtype, blocking.subblock, product.passes, target)
    compute = height * width * (depth * each + rates.pack * tile_bytes(product.sums) / tile_bytes(DType.BF16))
    compute += height * depth * _TRANSPOSE * product.transposes_lhs
    steps, tiles = blocks * (inner // depth), blocks * height * width
    write = result.nbytes / 1024 * {Memory.DRAM: rates.write_kb, Memory.L1: l1_kb}.get(result.memory, 0)
    if product.has_bias:  # It is added after the last step, and nothing is written before that.
        last = compute + overlapped(tiles * (product.activation + _BIAS), write / blocks)
    else:
        last = overlapped(compute + tiles * product.activation, write / blocks)
    pipeline = load + (steps - 1) * overlapped(load, compute) + last
    return rates.launch + max(pipeline, steps * rhs_fetch + write)  # One processor both fetches `rhs` and writes.


def buffer_bytes(product: Product, blocking: Blocking) -> int:
    """What the kernel takes of each core's L1: two steps of each operand, the sums, and a block of the result."""
    height, width, depth = blocking.block
    lhs, rhs, result = (tile_bytes(x.dtype) for x in (product.lhs, product.rhs, product.result))
    results = height * width * (tile_bytes(product.sums) + (0 if product.result.is_sharded else result))
    lhs *= 2 if product.transposes_lhs else 1
    return 2 * depth * (height * lhs + width * rhs) + results + blocking.per_core[1] * result * product.has_bias
