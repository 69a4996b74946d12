"""How much memory a tensor takes in tiles, and how much a lowering may take beside its operands and its result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, ceil_div

SMALL = 2**25  # In bytes. A temporary below this is not worth more ops.
_MULTIPLE = 2  # Of the operands and the result, for the largest temporary. A few such are alive at a time.
FEW_TILES = 256  # An op on no more than these takes about as long as its launch, on any number of cores.
_WASTE = 4


def tile_count(shape: Sequence[int]) -> int:
    return math.prod(tt.Spec(tuple(shape), tt.DType.F32).tiles)


def is_mostly_padding(shape: Sequence[int]) -> bool:
    """Whether a tensor of this shape has many tiles, of which its elements fill at most a quarter."""
    tiles = tile_count(shape)
    return tiles > FEW_TILES and tiles * tt.TILE_SIZE**2 >= _WASTE * math.prod(shape)


def dense_matrix(count: int) -> Shape:
    """The shape of a matrix that holds `count` elements in the fewest tiles. Of several, it is the squarest."""
    shapes = ((rows, count // rows) for rows in range(math.isqrt(count), 0, -1) if count % rows == 0)
    return min(shapes, key=tile_count)


def slices(size: int, temporary: int, given: int) -> list[range]:
    """Cut `range(size)` into nearly equal parts, so that each one's share of a temporary stays in proportion.

    `temporary` is its bytes for all the parts together, and `given` those of the operands and the result.
    """
    length = ceil_div(size, ceil_div(temporary, max(SMALL, _MULTIPLE * given)))
    return [range(start, min(start + length, size)) for start in range(0, size, length)]
