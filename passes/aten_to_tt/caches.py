"""Writes into a tensor that lasts, such as a cache, at the cost of what is written.

Each function gives None if ttnn's kernels for caches do not suit, and updates.py then makes a new tensor.
"""

from __future__ import annotations

import math

from xdsl.ir import BlockArgument

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.control import ControlOp
from ttc.dialects.tensors import divisors, dtype_of, is_float, rank_of, shape_of
from ttc.passes.aten_to_tt.indexing import non_negative
from ttc.passes.aten_to_tt.lowering import Lowering, Value, before_views

_TILE = tt.TILE_SIZE
_FEW_ROWS = 8  # Up to this many rows at scattered places are written one by one.
_MOST_BLOCKS = 2**14  # Each core holds a number for each.


def _origin(x: Value) -> Value:
    """The tensor that `x` is, before views and updates."""
    return before_views(x, (tt.ReshapeOp, tt.UpdateOp))


def _is_argument(x: Value) -> bool:
    return isinstance(x, BlockArgument) and not isinstance(x.block.parent_op(), ControlOp)


def _may_be_split(b: Lowering, x: Value) -> bool:
    """Whether a mesh may divide `x` among its chips. A table of blocks counts those of the whole tensor."""
    origin = _origin(x)
    return b.target.chips > 1 and (not _is_argument(origin) or math.prod(shape_of(origin)[:1]) % b.target.chips == 0)


def _is_cache(b: Lowering, x: Value) -> bool:
    """Whether `x` holds floats, and stays on the device or is a loop's carry."""
    origin = _origin(x)
    lasts = isinstance(origin, BlockArgument) or isinstance(origin.owner, ControlOp)
    kernels = tt.UpdateRowsOp, tt.UpdateBlocksOp, tt.SliceTilesOp
    return lasts and is_float(dtype_of(x)) and rank_of(x) > 1 and b.has_kernel(*kernels)


def _host_range(x: Value) -> range | None:
    op = producer(x, aten.AtenOp)
    if op and op.overload in ("unsqueeze", "view"):
        return _host_range(op.operands[0])
    if op is None or op.overload != "arange.start_step" or op.operands or is_float(dtype_of(x)):
        return None
    bounds = [op.argument(name) for name in ("start", "end", "step")]
    return range(*bounds) if all(isinstance(bound, int) for bound in bounds) else None


def _constant_range(index: Value) -> range | None:
    upload = producer(before_views(index, (tt.ReshapeOp,)), tt.FromTorchOp)
    return _host_range(upload.input) if upload else None


def is_identity(index: Value, size: int) -> bool:
    return _constant_range(index) == range(size)


def _counts_up(index: Value) -> bool:
    """Whether each index is known to be one more than the one before."""
    if total := producer(before_views(index, (tt.ReshapeOp,)), tt.AddOp):
        spread = [x for x in total.operands if math.prod(shape_of(x)) > 1]
        return len(spread) == 1 and _counts_up(spread[0])
    return (steps := _constant_range(index)) is not None and steps.step == 1


def _in_range(b: Lowering, index: Value, size: int) -> Value:
    """The indices as a vector, counted from the start. No kernel may write outside its tensor, whatever they are."""
    count = math.prod(shape_of(index))
    if not b.check_indices(index, -size, size):  # In a gather, the CPU devices report an index that is out of range.
        wanted = b.reshape(non_negative(b, index, size), (1, count))
        index = b(tt.GatherOp, b.with_rank(b.arange(0, size), 2), -1, wanted)
    return b(tt.RemainderOp, b.reshape(index, (count,)), b.full((1,), size, tt.DType.I32))


def _by_heads(b: Lowering, x: Value, *, keeps_batch: bool) -> Value | None:
    """`x` as [sequences, heads, length, size], with a core for each sequence and a tile for its heads."""
    *leading, length, size = shape_of(x)
    count = math.prod(leading)
    choices = leading[:1] if keeps_batch else [*leading[:1], *divisors(count)]
    batch = next((n for n in choices if n <= b.target.cores and count // n <= _TILE), None)
    return b.reshape(x, (batch, count // batch, length, size)) if batch else None


def _put_row(b: Lowering, cache: Value, positions: Value, row: Value) -> Value:
    batch, heads, _, size = shape_of(cache)
    row = b.reshape(row, (1, batch, heads, size))
    return b(tt.UpdateRowsOp, cache, row, update_idxs_tensor=b.expand(positions, (batch,)))


def _put_blocks(b: Lowering, cache: Value, size: int, places: Value, blocks: Value) -> Value:
    """`cache` is runs of `size` blocks, and `places` says which to replace in each run."""
    count, *block = shape_of(cache)
    table = b(tt.AddOp, b.reshape(b.arange(0, count, size), (count // size, 1)), places)
    written = math.prod(shape_of(table))
    blocks, table = b.reshape(blocks, (written, *block)), b.reshape(table, (written, 1))
    return b(tt.UpdateBlocksOp, cache, blocks, table, batch_idx_tensor=b.arange(0, written))


def _put_run(b: Lowering, x: Value, first: Value, rows: Value) -> Value:
    """Write `rows` from the position `first` on: into a copy of the tiles that they touch, which then goes back."""
    *leading, length, size = shape_of(x)
    heads, count, tiles = math.prod(leading), shape_of(rows)[-2], length // _TILE
    touched = tt.whole_tiles(count + _TILE - 1) // _TILE
    first_tile = b(tt.BitwiseRightShiftOp, first, b.full((1,), _TILE.bit_length() - 1, tt.DType.I32))
    places = b(tt.RemainderOp, b(tt.AddOp, b.arange(0, touched), first_tile), b.full((1,), tiles, tt.DType.I32))
    along_rows = b(tt.MultiplyOp, b(tt.EqOp, b.arange(0, 4), 2), _TILE)

    def old(tile: int) -> Value:
        starts = b(tt.MultiplyOp, along_rows, b.slice(places, 0, tile, tile + 1))
        return b(tt.SliceTilesOp, b.reshape(x, (1, heads, length, size)), starts)

    # The tiles between the first and those at the end are replaced whole, so anything can stand in for them.
    covered = max(count // _TILE, 1)
    head = b(tt.RepeatOp, old(0), [1, 1, covered, 1]) if covered > 1 else old(0)
    window = b.concat([head, *map(old, range(covered, touched))], 2)
    index = b(tt.AddOp, b.arange(0, count), b(tt.SubtractOp, first, b(tt.MultiplyOp, first_tile, _TILE)))
    rows = b.reshape(rows, (1, heads, count, size))
    window = b(tt.ScatterOp, window, -2, b.expand(b.reshape(index, (count, 1)), shape_of(rows)), rows)
    return _put_blocks(b, b.reshape(x, (heads * tiles, 1, _TILE, size)), tiles, places, window)


def put(b: Lowering, x: Value, dim: int, index: Value, values: Value) -> Value | None:
    """Write `values` at `index` along `dim`, which counts from the end."""
    shape, count = shape_of(x), math.prod(shape_of(index))
    outer, size = math.prod(shape[:dim]), shape[dim]
    if not _is_cache(b, x) or dim == -1 or count >= size:
        return None
    if dim < -2:  # Each index stands for whole tiles.
        if outer * count > _MOST_BLOCKS or _may_be_split(b, x):
            return None
        blocks = b.reshape(x, (outer * size, math.prod(shape[dim + 1 : -2]), *shape[-2:]))
        return b.reshape(_put_blocks(b, blocks, size, _in_range(b, index, size), values), shape)
    if size <= _TILE:
        return None
    is_run = not _may_be_split(b, x) and (count == 1 or _counts_up(index))
    is_tiled = size % _TILE == shape[-1] % _TILE == 0
    fits_tiles = is_tiled and count + 2 * _TILE <= size and outer * (count // _TILE + 2) <= _MOST_BLOCKS
    cache = _by_heads(b, x, keeps_batch=_may_be_split(b, x))
    if cache and count <= (2 if is_run and fits_tiles else _FEW_ROWS):
        positions = _in_range(b, index, size)
        for row in range(count):
            cache = _put_row(b, cache, b.slice(positions, 0, row, row + 1), b.slice(values, -2, row, row + 1))
        return b.reshape(cache, shape)
    if is_run and fits_tiles:
        return b.reshape(_put_run(b, x, b.slice(_in_range(b, index, size), 0, 0, 1), values), shape)
    return None


def put_for_each_sequence(b: Lowering, x: Value, positions: Value, rows: Value) -> Value | None:
    """`x[i, ..., positions[i], :] = rows[i]` for each `i`."""
    cache = _by_heads(b, x, keeps_batch=True) if _is_cache(b, x) else None
    if cache is None:
        return None
    return b.reshape(_put_row(b, cache, _in_range(b, positions, shape_of(x)[-2]), rows), shape_of(x))


def written_back(b: Lowering, x: Value, new: Value) -> Value:
    """`new`, in the buffer of `x` if that stays on the device, so that a call holds only one such tensor twice."""
    if not _is_cache(b, x) or not _is_argument(_origin(x)) or _may_be_split(b, x) or shape_of(x)[-2] <= _TILE:
        return new
    whole = b.reshape(x, (1, math.prod(shape_of(x)[:-2]), *shape_of(x)[-2:]))
    return b.reshape(_put_blocks(b, whole, 1, b.arange(0, 1), new), shape_of(x))
