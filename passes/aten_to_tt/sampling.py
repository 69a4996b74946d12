"""Bilinear sampling of images, with zeros or the border outside them. Capture takes the other kinds apart."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import Shape, dtype_of, shape_of
from ttc.passes.aten_to_tt.indexing import select_rows
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.rewrite.images import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, from_rows, to_rows
from ttc.passes.rewrite.tables import Table

_BILINEAR = 0
_ZEROS, _BORDER = 0, 1


def _pixel_transform(size: int, align_corners: bool) -> tuple[float, float]:
    """The factor and the offset that take a coordinate from -1..1 to pixels."""
    return (size - align_corners) / 2, (size - 1) / 2


def _clamped(b: Lowering, grid: Value, size: Shape, align_corners: bool) -> Value:
    """The grid, with each point moved to no further out than the centre of the outermost pixel."""
    x, y = (b.full((1,), 1.0 if align_corners else 1 - 1 / pixels, dtype_of(grid)) for pixels in reversed(size))
    limits = b.concat([x, y], -1)
    return b(tt.MaximumOp, b(tt.MinimumOp, grid, limits), b(tt.MultiplyOp, limits, -1.0))


def _by_look_up(b: Lowering, x: Value, grid: Value, padding: int, align_corners: bool) -> Value:
    """A weighted sum of four pixels. Until they are looked up, the corners are rows and the points are columns."""
    batch, channels, height, width = shape_of(x)
    points = math.prod(shape_of(grid)[:-1])
    coordinates = b.permute(b.reshape(grid, (points, 2)), (1, 0))
    corners = Table.arange(b, 4, dim=0, rank=2)

    def along(axis: int, size: int, steps: Table) -> tuple[Value, Value, Value]:
        """For each corner: its place, its weight, and whether it is inside the image."""
        factor, offset = _pixel_transform(size, align_corners)
        place = b(tt.AddOp, b(tt.MultiplyOp, b.slice(coordinates, 0, axis, axis + 1), factor), offset)
        if padding == _BORDER:
            place = b(tt.WhereOp, b(tt.GtOp, place, 0.0), b(tt.MinimumOp, place, size - 1.0), 0.0)
        taps = b(tt.AddOp, b(tt.FloorOp, place), steps.upload((4, 1), dtype_of(grid)))
        inside = b(tt.MultiplyOp, b(tt.GeOp, taps, 0.0), b(tt.LtOp, taps, float(size)))
        share = b(tt.RsubOp, b(tt.AbsOp, b(tt.SubtractOp, taps, place)), 1.0)
        return b.cast(b(tt.WhereOp, inside, taps, 0.0), tt.DType.I32), share, inside

    (column, *of_column), (line, *of_line) = along(0, width, corners % 2), along(1, height, corners // 2)
    image_of_point = Table.arange(b, points, dim=1, rank=2) // (points // batch)
    first_lines = (image_of_point * height).upload((1, points), tt.DType.I32)
    rows = b(tt.AddOp, b(tt.MultiplyOp, b(tt.AddOp, line, first_lines), width), column)
    shares, seen = (b.reshape(b(tt.MultiplyOp, *pair), (4, points, 1)) for pair in zip(of_column, of_line, strict=True))
    found = select_rows(b, to_rows(b, x), batch * height * width, b.reshape(rows, (4 * points,)))
    pixels = b(tt.WhereOp, b.promote(seen), b.reshape(found, (4, points, channels)), 0.0)
    return from_rows(b, b(tt.SumOp, b(tt.MultiplyOp, pixels, b.promote(shares)), [-3]), b.shape)


@lowers("grid_sampler_2d")
def grid_sampler_2d(b: Lowering, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    if mode != _BILINEAR or padding not in (_ZEROS, _BORDER):
        raise Unsupported("only bilinear sampling with zeros or the border is lowered; capture takes the rest apart")
    grid = _grid_in_float32(b, grid)
    # A bfloat16 cannot tell the pixels of a large image apart.
    wide = tt.DType.F32 if tt.DType.F32 in b.target.dtypes else tt.DType.BF16
    if b.dtype != tt.DType.BF16 or not b.has_kernel(tt.GridSampleOp):
        return _by_look_up(b, x, b.cast(grid, wide), padding, align_corners)
    if padding == _BORDER:
        grid = _clamped(b, b.cast(grid, wide), shape_of(x)[2:], align_corners)
    images = b.permute(x, TO_CHANNELS_LAST)
    if spare := -b.shape[1] % tt.TILE_SIZE:
        images = b(tt.PadOp, images, [(0, spare)])
    sampled = b(tt.GridSampleOp, images, grid, align_corners=align_corners)
    return b.permute(b.slice(sampled, -1, 0, b.shape[1]), TO_CHANNELS_FIRST)


def _grid_in_float32(b: Lowering, grid: Value) -> Value:
    """A grid that the precision has narrowed on its way up goes up as float32 instead."""
    upload = producer(grid, tt.FromTorchOp)
    if upload and b.narrows(dtype_of(upload.input)) and tt.DType.F32 in b.target.dtypes:
        return b(tt.FromTorchOp, upload.input, shape_of(grid), tt.DType.F32)
    return grid
