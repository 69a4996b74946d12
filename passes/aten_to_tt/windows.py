"""Windows over an image of any rank, for what ttnn's window kernels cannot do.

An image is [pixels, channels] here, so each tap of a window (one position of the kernel) reads a row. The host lists
those rows once, in a `Table`, and the device looks them up with ttnn.embedding: `Windows.unfold` lays out every
window, and `Windows.fold` adds them up again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, ceil_div, dtype_of, inverse_permutation, rank_of, shape_of
from ttc.passes.analysis.footprint import SMALL
from ttc.passes.aten_to_tt.look_ups import look_up
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value
from ttc.passes.rewrite.tables import Table

Sizes = Sequence[int]

PAIRWISE: dict[type[tt.TtOp], type[tt.TtOp]] = {tt.SumOp: tt.AddOp, tt.MaxOp: tt.MaximumOp, tt.MinOp: tt.MinimumOp}
_TAPS_FIRST = (1, 3, 0, 2, 4)  # From the order of `Windows._blocks`.


class Window(NamedTuple):
    """How a convolution's window moves, in each dimension."""

    stride: Sizes
    padding: Sizes
    dilation: Sizes


@dataclass(frozen=True)
class Axis:
    """`windows` windows of `taps` elements each, along a dimension of `size` pixels."""

    size: int
    windows: int
    taps: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def overhangs(self) -> bool:
        """Whether some tap lies outside the image."""
        last = (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation - self.padding
        return self.padding > 0 or last >= self.size

    @property
    def overlap(self) -> int:
        """How many windows may read one pixel."""
        return self.taps if self.dilation > 1 else ceil_div(self.taps, self.stride)

    def pixel(self, window: Table, tap: Table) -> tuple[Table, Table]:
        """The pixel that a window's tap reads, and whether that is inside the image."""
        pixel = window * self.stride + tap * self.dilation - self.padding
        return pixel, pixel.in_range(self.size)

    def reader(self, pixel: Table, number: Table) -> tuple[Table, Table, Table]:
        """Invert `pixel`: give the window and the tap of a pixel's reader, and whether that reader exists.

        `number` says which of the pixel's `overlap` possible readers is meant.
        """
        padded = pixel + self.padding
        tap = number if self.dilation > 1 else padded % self.stride + number * self.stride
        start = padded - tap * self.dilation
        window = start // self.stride
        starts_a_window = (start % self.stride).in_range(1)
        return window, tap, starts_a_window * window.in_range(self.windows) * tap.in_range(self.taps)


class AdaptiveAxis(Axis):
    """Windows of nearly equal lengths that cover the dimension. The longest has `taps` elements."""

    overhangs = True

    @classmethod
    def of(cls, size: int, windows: int) -> Axis:
        """The axis of an adaptive pooling, which is a plain one if the windows divide the size."""
        if size % windows == 0:
            return Axis(size, windows, taps=size // windows, stride=size // windows)
        lengths = (ceil_div((i + 1) * size, windows) - i * size // windows for i in range(windows))
        return cls(size, windows, taps=max(lengths))

    @property
    def overlap(self) -> int:
        return ceil_div(self.windows, self.size) + 1

    def pixel(self, window: Table, tap: Table) -> tuple[Table, Table]:
        pixel = window * self.size // self.windows + tap
        before_next_window = ((window + 1) * self.size - pixel * self.windows).clamp(0, 1)
        return pixel, before_next_window

    def reader(self, pixel: Table, number: Table) -> tuple[Table, Table, Table]:
        window = pixel * self.windows // self.size + number
        tap = pixel - window * self.size // self.windows
        return window, tap, tap.in_range(self.taps) * window.in_range(self.windows)


def per_dim(values: Sizes, dims: int) -> tuple[int, ...]:
    """PyTorch lets one number stand for all dimensions."""
    return tuple(values) * (dims // len(values))


def sliding(sizes: Sizes, windows: Sizes, taps: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> list[Axis]:
    """An axis for each dimension, from PyTorch's settings, in which an empty stride means the kernel's size."""
    settings = (per_dim(values, len(sizes)) for values in (taps, stride or taps, padding, dilation))
    return [Axis(*values) for values in zip(sizes, windows, *settings, strict=True)]


def to_pixels(b: Lowering, image: Value, dims: int) -> Value:
    """An image of `dims` dimensions, with or without a batch, as [pixels, channels]."""
    last = b.move_dim(b.with_rank(image, dims + 2), 1, -1)
    return b.reshape(last, (math.prod(shape_of(last)[:-1]), shape_of(last)[-1]))


def from_pixels(b: Lowering, pixels: Value, shape: Shape, dims: int) -> Value:
    """Undo `to_pixels`, for an image of this shape."""
    has_batch = len(shape) == dims + 2
    batch, channels, *sizes = shape if has_batch else (1, *shape)
    return b.reshape(b.move_dim(b.reshape(pixels, (batch, *sizes, channels)), -1, 1), shape)


def reduce_first_dim(kind: type[tt.TtOp], b: Lowering, x: Value) -> Value:
    """Reduce the first dimension, and drop it.

    Except to sum bfloat16, ttnn moves it into the tiles, and pads it to fill them. So a large tensor is halved instead.
    """
    is_moved = rank_of(x) > 2 and (kind, dtype_of(x)) != (tt.SumOp, tt.DType.BF16)
    if is_moved and shape_of(x)[0] < tt.TILE_SIZE and tt.spec_of(x).nbytes // shape_of(x)[0] * tt.TILE_SIZE > SMALL:
        while (size := shape_of(x)[0]) > 1:
            half = size // 2
            pairs = b(PAIRWISE[kind], b.slice(x, 0, 0, half), b.slice(x, 0, half, 2 * half))
            x = b.concat([pairs, b.slice(x, 0, size - 1, size)], 0) if size % 2 else pairs
    return b.reshape(b(kind, x, [-rank_of(x)]) if shape_of(x)[0] > 1 else x, shape_of(x)[1:])


def _flat_index(coordinates: Sequence[Table], sizes: Sizes) -> Table:
    """The row-major index of these coordinates, in an array of these sizes."""
    flat = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=True):
        flat = flat * size + coordinate
    return flat


def _as_matrix(table: Table, outer: Sizes, inner: Sizes) -> Table:
    """Broadcast a table to the sizes `outer` and `inner`, and merge the first into rows and the second into columns."""
    shape = (*outer, *inner)
    return table.call("expand", shape, shape).reshape((math.prod(outer), math.prod(inner)))


class Windows:
    """All the windows over a batch of images."""

    def __init__(self, b: Lowering, batch: int, axes: Sequence[Axis]) -> None:
        self.b, self.batch = b, batch
        self.axes = [Axis(batch, windows=batch, taps=1), *axes]  # The batch is one more axis, with a window per image.
        self.pixels = math.prod(axis.size for axis in self.axes)
        self.count = math.prod(axis.windows for axis in self.axes)
        self.taps = math.prod(axis.taps for axis in self.axes)
        self.overhangs = any(axis.overhangs for axis in axes)
        self.are_single_pixels = all(axis == Axis(axis.size, windows=axis.size, taps=1) for axis in axes)
        if max(self.pixels, self.count * self.taps) not in tt.INT32_RANGE:
            raise Unsupported("the windows have more elements than int32 can count")

    def _grid(self, outer: Sizes, inner: Sizes) -> list[tuple[Axis, Table, Table]]:
        """Each axis with its outer and its inner coordinate, in a grid of the shape (*outer, *inner)."""
        dims = len(self.axes)
        coordinates = [Table.arange(self.b, size, dim, 2 * dims) for dim, size in enumerate((*outer, *inner))]
        return list(zip(self.axes, coordinates[:dims], coordinates[dims:], strict=True))

    def sources(self) -> tuple[Table, Table]:
        """Two tables of [taps, windows]: the row that each tap reads, and whether that is inside the image."""
        taps, windows = [axis.taps for axis in self.axes], [axis.windows for axis in self.axes]
        per_axis = [axis.pixel(window, tap) for axis, tap, window in self._grid(taps, windows)]
        pixels, conditions = zip(*per_axis, strict=True)
        row = _flat_index(pixels, [axis.size for axis in self.axes])
        inside = reduce(Table.__mul__, conditions)
        return _as_matrix(row, taps, windows), _as_matrix(inside, taps, windows)

    def _readers(self) -> list[Table]:
        """Three tables of [overlap, pixels]: the window and the tap of each possible reader, and whether it exists."""
        overlaps, sizes = [axis.overlap for axis in self.axes], [axis.size for axis in self.axes]
        per_axis = [axis.reader(pixel, number) for axis, number, pixel in self._grid(overlaps, sizes)]
        windows, taps, conditions = zip(*per_axis, strict=True)
        window = _flat_index(windows, [axis.windows for axis in self.axes])
        tap = _flat_index(taps, [axis.taps for axis in self.axes])
        exists = reduce(Table.__mul__, conditions)
        return [_as_matrix(table, overlaps, sizes) for table in (window, tap, exists)]

    def _blocks(self, x: Value) -> Shape | None:
        """The pixels as [windows, taps, windows, taps, channels], if the windows tile the image and `x` is float32.

        Then one permute does what would take a look-up for each bfloat16 term.
        """
        _, *axes = self.axes
        are_tiles = all(axis == Axis(axis.windows * axis.taps, axis.windows, axis.taps, axis.taps) for axis in axes)
        if len(axes) != 2 or not are_tiles or dtype_of(x) != tt.DType.F32:
            return None
        down, across = axes
        return self.batch * down.windows, down.taps, across.windows, across.taps, shape_of(x)[-1]

    def unfold(self, pixels: Value, *, taps_first: bool = True, exact: bool = True) -> Value:
        """Every window, as [taps, windows, channels] or else [windows, taps * channels], with zeros for padding."""
        b, channels = self.b, shape_of(pixels)[1]
        if self.are_single_pixels:
            return b.with_rank(pixels, 3) if taps_first else pixels
        if taps_first and (blocks := self._blocks(pixels)):
            return b.reshape(b.permute(b.reshape(pixels, blocks), _TAPS_FIRST), (self.taps, self.count, channels))
        table, inside = self.sources()
        shape = None
        if not taps_first:
            table, inside = (x.transposed().reshape((1, self.count * self.taps)) for x in (table, inside))
            shape = (self.count, self.taps * channels)
        valid = inside if self.overhangs else None
        return look_up(b, pixels, table, (1, self.batch), shape, valid=valid, exact=exact)

    def fold(self, x: Value, *, taps_first: bool = True, exact: bool = True) -> Value:
        """The adjoint of `unfold`: each pixel sums the taps that read it. With taps first, one may stand for all."""
        b = self.b
        taps = shape_of(x)[0] if taps_first else self.taps
        rows = b.reshape(x, (taps * self.count, math.prod(shape_of(x)) // (taps * self.count)))
        if self.are_single_pixels:
            return rows
        if taps_first and taps == self.taps and (blocks := self._blocks(rows)):
            by_taps = b.reshape(x, [blocks[dim] for dim in _TAPS_FIRST])
            return b.reshape(b.permute(by_taps, inverse_permutation(_TAPS_FIRST)), (self.pixels, blocks[-1]))
        window, tap, exists = self._readers()
        if taps == 1:
            table, outer = window, 1
        elif taps_first:
            table, outer = tap * self.count + window, taps
        else:
            table, outer = window * taps + tap, 1
        return reduce_first_dim(tt.SumOp, b, look_up(b, rows, table, (outer, self.batch), valid=exists, exact=exact))

    def areas(self) -> Table:
        """How many pixels each window has, as [windows, 1]."""
        _, inside = self.sources()
        return inside.call("sum.dim_IntList", (self.count,), [0]).reshape((self.count, 1))
