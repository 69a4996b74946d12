"""Running sums and products.

ttnn's kernel goes along a dimension that lies outside the tiles, and each core takes one place in the others. For any
other dimension ttnn swaps it with the first of four, which can leave each element with a tile of its own.
"""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.passes.analysis.footprint import SMALL, dense_matrix, is_mostly_padding
from ttc.passes.aten_to_tt.lowering import Lowering, Value

_BLOCK = tt.TILE_SIZE


def _wastes_tiles(shape: Shape, dim: int) -> bool:
    swapped = [1] * (4 - len(shape)) + list(shape)
    swapped[0], swapped[dim] = swapped[dim], swapped[0]
    return is_mostly_padding(swapped) and tt.Spec(tuple(swapped), tt.DType.F32).nbytes > SMALL // 8


def _to_planes(b: Lowering, rows: Value) -> Value:
    """Make a matrix of each column."""
    count, length = shape_of(rows)
    return b.reshape(b.permute(rows, (1, 0)), (length, 1, *dense_matrix(count)))


def _from_planes(b: Lowering, planes: Value) -> Value:
    length, *plane = shape_of(planes)
    return b.permute(b.reshape(planes, (length, math.prod(plane))), (1, 0))


def _sums_in_blocks(b: Lowering, rows: Value) -> Value:
    """Sum within all the blocks of a row at once, and add to each what the blocks before it hold."""
    count, length = shape_of(rows)
    unit = _BLOCK**2 if length > _BLOCK**2 else _BLOCK  # So that the planes fill their tiles.
    spare = -length % unit
    blocks = (length + spare) // _BLOCK
    padded = b(tt.PadOp, rows, [(0, spare)]) if spare else rows
    planes = b(tt.CumsumOp, _to_planes(b, b.reshape(padded, (count * blocks, _BLOCK))), -4)
    totals = b.slice(planes, 0, _BLOCK - 1, _BLOCK)
    earlier = b(tt.PadOp, b.slice(b.reshape(totals, (count, blocks)), -1, 0, blocks - 1), [(1, 0)])
    carried = b.reshape(running(tt.CumsumOp, b, earlier, -1), shape_of(totals))
    sums = _from_planes(b, b(tt.AddOp, planes, carried))
    return b.slice(b.reshape(sums, shape_of(padded)), -1, 0, length)


def running(kind: type[tt.CumulativeOp], b: Lowering, x: Value, dim: int) -> Value:
    """A running sum or product. A product keeps its order, since a block's own could overflow after a zero."""
    x = b.with_rank(x, 1)
    shape, dim = shape_of(x), dim % rank_of(x)
    if shape[dim] == 1:
        return x
    if len(shape) > kind.input.max_rank:
        merged = b.reshape(x, (math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])))
        return b.reshape(running(kind, b, merged, 1), shape)
    if not _wastes_tiles(shape, dim - len(shape)):
        return b(kind, x, dim - len(shape))
    moved = b.move_dim(x, dim, -1)
    rows = b.reshape(moved, (math.prod(shape) // shape[dim], shape[dim]))
    if kind is tt.CumsumOp and shape[dim] > _BLOCK:
        result = _sums_in_blocks(b, rows)
    else:
        result = _from_planes(b, b(kind, _to_planes(b, rows), -4))
    return b.move_dim(b.reshape(result, shape_of(moved)), -1, dim)
