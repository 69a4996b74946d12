"""Windows over an image of any rank, for what ttnn's window kernels cannot do.

An image is [pixels, channels] here, so each tap of a window (one position of the kernel) reads a row. The host lists
those rows once, in a `Table`, and the device looks them up with ttnn.embedding: `Windows.unfold` lays out every
window, and `Windows.fold` adds them up again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from ttc.dialects import tt
from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tensors import Shape, broadcast, dtype_of, inverse_permutation, is_float, rank_of, shape_of
from ttc.passes.analysis.footprint import SMALL
from ttc.passes.aten_to_tt.indexing import index_select
from ttc.passes.aten_to_tt.lowering import BFLOAT16_MAX, Lowering, Unsupported, Value
from ttc.passes.rewrite.builder import Builder

Sizes = Sequence[int]

PAIRWISE: dict[type[tt.TtOp], type[tt.TtOp]] = {tt.SumOp: tt.AddOp, tt.MaxOp: tt.MaximumOp, tt.MinOp: tt.MinimumOp}
_TAPS_FIRST = (1, 3, 0, 2, 4)  # From the order of `Windows._blocks`.


def _operator(scalar_overload: str, tensor_overload: str, **options: Any) -> Callable[[Table, Table | int], Table]:
    def apply(self: Table, other: Table | int) -> Table:
        if isinstance(other, int):
            return self.call(scalar_overload, self.shape, other, **options)
        return self.call(tensor_overload, broadcast(self.shape, other.shape), other.value, **options)

    return apply


def _ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


@dataclass(frozen=True)
class Table:
    """A tensor of integers that depend on shapes alone. Its arithmetic builds aten ops, which the host runs once.

    A condition is a table of zeros and ones, so that a product is an `and`.
    """

    b: Builder
    value: Value

    __add__ = _operator("add.Scalar", "add.Tensor")
    __sub__ = _operator("sub.Scalar", "sub.Tensor")
    __mul__ = _operator("mul.Scalar", "mul.Tensor")
    __mod__ = _operator("remainder.Scalar", "remainder.Tensor")
    __floordiv__ = _operator("div.Scalar_mode", "div.Tensor_mode", rounding_mode="floor")

    @classmethod
    def arange(cls, b: Lowering, size: int, dim: int, rank: int) -> Table:
        """`range(size)` along `dim`, in a table of `rank` dimensions."""
        numbers = cls(b, b.once("arange.start_step", (size,), "i64", 0, size, 1))
        return numbers.reshape(tuple(size if i == dim else 1 for i in range(rank)))

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    def call(self, overload: str, shape: Shape, *args: Any, **kwargs: Any) -> Table:
        return Table(self.b, self.b.once(overload, shape, "i64", self.value, *args, **kwargs))

    def reshape(self, shape: Shape) -> Table:
        return self.call("reshape", shape, shape)

    def clamp(self, low: int, high: int) -> Table:
        return self.call("clamp", self.shape, low, high)

    def in_range(self, end: int) -> Table:
        """The condition `0 <= self < end`."""
        not_negative = (self + 1).clamp(0, 1)
        too_large = (self - (end - 1)).clamp(0, 1)
        return not_negative - too_large

    def where(self, condition: Table, other: Table | int) -> Table:
        """This table where `condition` holds, and `other` elsewhere."""
        return (self - other) * condition + other

    def transposed(self) -> Table:
        return self.call("permute", self.shape[::-1], (1, 0))

    def upload(self, shape: Shape, dtype: str) -> Value:
        return self.b(tt.FromTorchOp, self.value, shape, dtype)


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
        return self.taps if self.dilation > 1 else _ceil_div(self.taps, self.stride)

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
        lengths = (_ceil_div((i + 1) * size, windows) - i * size // windows for i in range(windows))
        return cls(size, windows, taps=max(lengths))

    @property
    def overlap(self) -> int:
        return _ceil_div(self.windows, self.size) + 1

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


def _bfloat16_terms(b: Lowering, x: Value, exact: bool) -> list[Value]:
    """bfloat16 tensors whose sum is `x`, the largest first.

    Three give any float32 exactly. Two give more of its bits than a matrix product reads.
    """
    if dtype_of(x) == tt.DType.BF16:
        return [x]
    terms = []
    for _ in range(2 if exact else 1):
        # An infinity has to stay in the last term: subtracting it from itself would give NaN.
        finite = b(tt.HardtanhOp, x, min_val=-BFLOAT16_MAX, max_val=BFLOAT16_MAX) if exact else x
        terms.append(b.cast(finite, tt.DType.BF16))
        x = b(tt.SubtractOp, x, b.cast(terms[-1], dtype_of(x)))
    return [*terms, b.cast(x, tt.DType.BF16)]


def look_up(
    b: Lowering,
    rows: Value,
    table: Table,
    images: tuple[int, int] | None,
    shape: Shape | None = None,
    *,
    valid: Table | None = None,
    exact: bool = True,
) -> Value:
    """The rows that a table of rank 2 names, or zeros where it is not `valid`, in `shape` if that is given.

    `images` is (outer, batch), for a mesh that splits the batch. It promises that the rows are ordered as
    [outer, batch, -1], that the table's columns go image by image, and that each image reads its own rows alike.
    It is None for rows that are no pixels.

    ttnn.embedding takes only bfloat16, so a float32 is looked up in terms, which are fewer if it need not be `exact`.
    """
    row_count, channels = shape_of(rows)
    shape, dtype = shape or (*table.shape, channels), dtype_of(rows)
    if valid:  # The other entries name an extra row of zeros.
        table = table.where(valid, row_count)

    def with_zeros(x: Value) -> Value:
        return b(tt.PadOp, x, [(0, 1), (0, 0)]) if valid else x

    if not is_float(dtype):
        found = index_select(b, with_zeros(rows), 0, table.upload((math.prod(table.shape),), tt.DType.I32))
        return b.reshape(found, shape)
    index = table.upload(table.shape, tt.DType.U32)

    def embed(term: Value) -> Value:
        op = b.op(tt.EmbeddingOp, index, with_zeros(term))
        if images:
            op.attributes[tt.IMAGES] = LiteralAttr(images)
        return b.cast(b.reshape(op.result, shape), dtype)

    *larger_terms, smallest = _bfloat16_terms(b, rows, exact)
    total = embed(smallest)
    for term in reversed(larger_terms):
        total = b(tt.AddOp, total, embed(term))
    return total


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
