"""The ways in which the cores can share a matrix product."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache

from ttc.dialects.tensors import ceil_div, divisors
from ttc.dialects.tt.l1 import fastest_that_fit
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import Blocking, Product, buffer_bytes, product_time
from ttc.dialects.tt.types import DType, Memory, Place, Shards, Spec

MULTICASTS = ("both", "lhs", "rhs", "none")
REGISTERS = {DType.F32: 4, DType.BF16: 8}  # How many tiles of sums the matrix unit holds.

_DEEPEST_STEP = 12  # The most that Tenstorrent's tuned programs take.
_BLOCK_SIDES = (4, 8, 12, 16, 24, 32)


def over_banks(spec: Spec, banks: int) -> Spec:
    return spec.at(Place(Memory.DRAM_WIDTH_SHARDED, Shards(banks, 1, spec.tiles[0], ceil_div(spec.tiles[1], banks))))


@lru_cache(1024)
def best_subblock(height: int, width: int, sums: DType, *, is_sharded: bool) -> tuple[int, int]:
    """The largest. A sharded result is packed in place, so only whole rows of the block can be stacked."""
    fitting = ((h, w) for h in divisors(height) for w in divisors(width) if h * w <= REGISTERS[sums])
    legal = ((h, w) for h, w in fitting if h == 1 or w == width or not is_sharded)
    return max(legal, key=lambda size: (size[0] * size[1], -sum(size), size[1]))


def _sides(size: int, cores: int) -> set[tuple[int, int]]:
    """Pairs of a core's share and a block's. A share is rounded up a little to whole blocks, unless it is all."""
    share = ceil_div(size, cores)
    if cores == 1:
        return {(share, max(side for side in divisors(share) if side <= most)) for most in _BLOCK_SIDES}
    pairs = ((ceil_div(share, side) * side, side) for side in (share, *_BLOCK_SIDES) if side <= share)
    return {(rounded, side) for rounded, side in pairs if rounded <= share + max(share // 8, min(_BLOCK_SIDES) - 1)}


def _depths(inner: int) -> list[int]:
    return [depth for depth in divisors(inner) if depth <= _DEEPEST_STEP]


def _interleaved(product: Product, target: Target) -> Iterator[Blocking]:
    rows, inner, columns = product.sizes
    grids = {"both": target.grid[::-1], "lhs": (1, target.cores), "rhs": (target.cores, 1)}
    for multicast, (down, across) in grids.items():
        heights, widths = sorted(_sides(rows, down)), sorted(_sides(columns, across))
        for (tall, height), (wide, width) in itertools.product(heights, widths):
            subblock = best_subblock(height, width, product.sums, is_sharded=False)
            yield from (Blocking(multicast, (tall, wide), (height, width, depth), subblock) for depth in _depths(inner))
    if product.matrices > 1:  # Each core takes whole matrices.
        subblock = best_subblock(rows, columns, product.sums, is_sharded=False)
        yield from (Blocking("none", (rows, columns), (rows, columns, depth), subblock) for depth in _depths(inner))


def _sharded(product: Product, target: Target) -> Iterator[Blocking]:
    """Each core makes one block, in line with the shards of the left operand or of the result."""
    (rows, inner, columns), lhs, result = product.sizes, product.lhs.shards, product.result.shards
    height, width = ceil_div(rows, target.grid[1]), result.width if result else ceil_div(columns, target.grid[0])
    subblock = best_subblock(height, width, product.sums, is_sharded=bool(result))
    for depth in _depths(lhs.width if lhs else inner):
        yield Blocking("both", (height, width), (height, width, depth), subblock)


def _from_banks(product: Product, target: Target) -> Iterator[Blocking]:
    """Only the kernel that multicasts both operands reads a weight over DRAM's banks, in one block across."""
    rows, inner, columns = product.sizes
    width = ceil_div(columns, target.grid[0])
    tall = ceil_div(rows, target.grid[1])
    for height, depth in itertools.product(divisors(tall), _depths(inner)):
        subblock = best_subblock(height, width, product.sums, is_sharded=False)
        yield Blocking("both", (tall, width), (height, width, depth), subblock)


def _buffers(product: Product, target: Target) -> dict[Blocking, int]:
    """Each blocking that suits the places of the tensors, with the bytes of its buffers."""
    if product.rhs.shards:
        candidates = _from_banks(product, target)
    elif product.lhs.shards or product.result.shards:
        candidates = _sharded(product, target)
    else:
        candidates = _interleaved(product, target)
    return {blocking: buffer_bytes(product, blocking) for blocking in candidates}


@lru_cache(4096)
def best_blockings(product: Product, target: Target) -> list[Blocking]:
    return fastest_that_fit(_buffers(product, target), lambda x: product_time(product, x, target), target)


def compact_blocking(product: Product, target: Target) -> Blocking:
    """The fastest blocking within the smallest share of L1 that has one, or the smallest blocking if none fits."""
    if best := best_blockings(product, target):
        return best[-1]
    return min(sizes := _buffers(product, target), key=sizes.__getitem__)


@lru_cache(16)
def rectangles(target: Target) -> dict[int, tuple[int, int]]:
    """For each number of cores that fills a rectangle of the grid, the columns and rows of the widest."""
    columns, rows = target.grid
    return {across * down: (across, down) for across in range(1, columns + 1) for down in range(1, rows + 1)}


@lru_cache(1024)
def best_on_rectangles(product: Product, target: Target) -> list[Blocking]:
    """Like `best_blockings`, for a kernel that shares out only columns, and whose cores must fill a rectangle."""
    rows, inner, columns = product.sizes
    shares = {pair for cores in rectangles(target) for pair in _sides(columns, cores)}
    widths = sorted((wide, width) for wide, width in shares if ceil_div(columns, wide) in rectangles(target))
    buffers = {}
    for (tall, height), (wide, width), depth in itertools.product(sorted(_sides(rows, 1)), widths, _depths(inner)):
        subblock = best_subblock(height, width, product.sums, is_sharded=False)
        blocking = Blocking("lhs", (tall, wide), (height, width, depth), subblock)
        buffers[blocking] = buffer_bytes(product, blocking)
    best = fastest_that_fit(buffers, lambda x: product_time(product, x, target), target)
    return best or [min(buffers, key=buffers.__getitem__)]
