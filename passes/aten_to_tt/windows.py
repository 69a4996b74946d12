"""Windows over an image of any rank, for what ttnn's window kernels cannot do.

An image is [pixels, channels] here, so a window's elements are rows. The host lists those rows once, and the device
looks them up: `Windows.unfold` lays out every window, and `Windows.fold` adds them up again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from ttc.dialects import tt
from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tensors import Shape, broadcast, dtype_of, is_float, rank_of, shape_of
from ttc.passes.aten_to_tt.indexing import index_select
from ttc.passes.aten_to_tt.lowering import BFLOAT16_MAX, Lowering, Unsupported, Value
from ttc.passes.rewrite.builder import Builder

Sizes = Sequence[int]

IMAGES = "images"  # An attribute of a look-up, by which a mesh can split it.


def _operator(name: str, **options: Any) -> Callable[[Table, Table | int], Table]:
    def apply(self: Table, other: Table | int) -> Table:
        if isinstance(other, int):
            return self.call(f"{name}.Scalar{'_mode' * bool(options)}", self.shape, other, **options)
        shape = broadcast(self.shape, other.shape)
        return self.call(f"{name}.Tensor{'_mode' * bool(options)}", shape, other.value, **options)

    return apply


@dataclass(frozen=True)
class Table:
    """Integers that depend on shapes alone, and that the host computes once."""

    b: Builder
    value: Value

    __add__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = _operator("mul")
    __mod__ = _operator("remainder")
    __floordiv__ = _operator("div", rounding_mode="floor")

    @classmethod
    def count(cls, b: Lowering, size: int, dim: int, rank: int) -> Table:
        """From zero to `size`, along `dim`."""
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

    def below(self, end: int) -> Table:
        """One from zero up to `end`, and zero elsewhere."""
        return (self + 1).clamp(0, 1) - (self - (end - 1)).clamp(0, 1)

    def otherwise(self, valid: Table, other: Table | int) -> Table:
        return (self - other) * valid + other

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
        """Whether some tap reads no pixel."""
        return self.padding > 0 or (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation >= self.size

    @property
    def overlap(self) -> int:
        """How many windows may read one pixel."""
        return self.taps if self.dilation > 1 else -(-self.taps // self.stride)

    def pixel(self, window: Table, tap: Table) -> tuple[Table, Table]:
        """What a tap reads, and whether that is inside the image."""
        pixel = window * self.stride + tap * self.dilation - self.padding
        return pixel, pixel.below(self.size)

    def reader(self, pixel: Table, number: Table) -> tuple[Table, Table, Table]:
        """One of the windows that may read a pixel, its tap, and whether it does."""
        padded = pixel + self.padding
        tap = number if self.dilation > 1 else padded % self.stride + number * self.stride
        start = padded - tap * self.dilation
        window = start // self.stride
        return window, tap, (start % self.stride).below(1) * window.below(self.windows) * tap.below(self.taps)


class AdaptiveAxis(Axis):
    """Windows of nearly equal lengths that cover the dimension. The longest has `taps` elements."""

    overhangs = True

    @classmethod
    def of(cls, size: int, windows: int) -> Axis:
        if size % windows == 0:
            return Axis(size, windows, size // windows, size // windows)
        return cls(size, windows, max(-(-(i + 1) * size // windows) - i * size // windows for i in range(windows)))

    @property
    def overlap(self) -> int:
        return -(-self.windows // self.size) + 1

    def pixel(self, window: Table, tap: Table) -> tuple[Table, Table]:
        pixel = window * self.size // self.windows + tap
        return pixel, ((window + 1) * self.size - pixel * self.windows).clamp(0, 1)

    def reader(self, pixel: Table, number: Table) -> tuple[Table, Table, Table]:
        window = pixel * self.windows // self.size + number
        tap = pixel - window * self.size // self.windows
        return window, tap, tap.below(self.taps) * window.below(self.windows)


def per_dim(values: Sizes, dims: int) -> tuple[int, ...]:
    """PyTorch lets one number stand for all dimensions."""
    return tuple(values) * (dims // len(values))


def sliding(sizes: Sizes, windows: Sizes, taps: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> list[Axis]:
    settings = (per_dim(values, len(sizes)) for values in (taps, stride or taps, padding, dilation))
    return [Axis(*values) for values in zip(sizes, windows, *settings, strict=True)]


def to_pixels(b: Lowering, image: Value, dims: int) -> Value:
    """An image of `dims` dimensions, with or without a batch, as [pixels, channels]."""
    last = b.move_dim(b.with_rank(image, dims + 2), 1, -1)
    return b.reshape(last, (math.prod(shape_of(last)[:-1]), shape_of(last)[-1]))


def from_pixels(b: Lowering, pixels: Value, shape: Shape, dims: int) -> Value:
    batch, channels, *sizes = (1, *shape)[-dims - 2 :]
    return b.reshape(b.move_dim(b.reshape(pixels, (batch, *sizes, channels)), -1, 1), shape)


def look_up(
    b: Lowering,
    rows: Value,
    table: Table,
    images: tuple[int, int],
    shape: Shape | None = None,
    *,
    valid: Table | None = None,
    exact: bool = True,
) -> Value:
    """The rows that a table of rank 2 names, or zeros where it is not `valid`, in `shape` if that is given.

    The rows are [outer, images, -1], the table's columns go image by image, and each image reads its own rows alike.

    The kernel for that takes only bfloat16. Three of those add up to any float32, and two to more of it than a
    matrix product reads.
    """
    shape = shape or (*table.shape, shape_of(rows)[1])
    table = table.otherwise(valid, shape_of(rows)[0]) if valid else table

    def with_zeros(x: Value) -> Value:
        return b(tt.PadOp, x, [(0, 1), (0, 0)]) if valid else x

    def embed(part: Value) -> Value:
        op = b.op(tt.EmbeddingOp, index, with_zeros(part))
        op.attributes[IMAGES] = LiteralAttr(images)
        return b.cast(b.reshape(op.result, shape), dtype)

    if not is_float(dtype_of(rows)):
        found = index_select(b, with_zeros(rows), 0, table.upload((math.prod(table.shape),), tt.DType.I32))
        return b.reshape(found, shape)
    index, dtype = table.upload(table.shape, tt.DType.U32), dtype_of(rows)
    parts = []
    for _ in range(0 if dtype == tt.DType.BF16 else 2 if exact else 1):
        finite = b(tt.HardtanhOp, rows, min_val=-BFLOAT16_MAX, max_val=BFLOAT16_MAX) if exact else rows
        parts.append(b.cast(finite, tt.DType.BF16))
        rows = b(tt.SubtractOp, rows, b.cast(parts[-1], dtype))
    parts.append(b.cast(rows, tt.DType.BF16))
    return reduce(lambda total, part: b(tt.AddOp, total, part), map(embed, reversed(parts)))


def over_first(kind: type[tt.TtOp], b: Lowering, x: Value) -> Value:
    """Reduce the first dimension, and drop it."""
    return b.reshape(b(kind, x, [-rank_of(x)]) if shape_of(x)[0] > 1 else x, shape_of(x)[1:])


class Windows:
    """All the windows over a batch of images."""

    def __init__(self, b: Lowering, batch: int, axes: Sequence[Axis]) -> None:
        self.b, self.batch, self.axes = b, batch, [Axis(batch, batch, 1), *axes]
        self.pixels = math.prod(axis.size for axis in self.axes)
        self.count = math.prod(axis.windows for axis in self.axes)
        self.taps = math.prod(axis.taps for axis in self.axes)
        self.overhangs = any(axis.overhangs for axis in axes)
        self.are_pixels = all(axis == Axis(axis.size, axis.size, 1) for axis in axes)
        if max(self.pixels, self.count * self.taps) not in tt.INT32_RANGE:
            raise Unsupported("the windows have more elements than int32 can count")

    def _counters(self, outer: Sizes, inner: Sizes) -> list[tuple[Axis, Table, Table]]:
        """For each axis, a count along its dimension among `inner`, and one along that among `outer`."""
        dims = len(self.axes)
        counts = [Table.count(self.b, size, dim, 2 * dims) for dim, size in enumerate((*outer, *inner))]
        return list(zip(self.axes, counts[dims:], counts[:dims], strict=True))

    def _flat(self, parts: Sequence[Table], sizes: Sizes) -> Table:
        flat = parts[0]
        for part, size in zip(parts[1:], sizes[1:], strict=True):
            flat = flat * size + part
        return flat

    def _matrix(self, table: Table, shape: Shape) -> Table:
        dims = len(self.axes)
        return table.call("expand", shape, shape).reshape((math.prod(shape[:dims]), math.prod(shape[dims:])))

    def sources(self) -> tuple[Table, Table]:
        """For each tap and each window, the row that it reads, and whether that is inside the image."""
        taps, windows = [axis.taps for axis in self.axes], [axis.windows for axis in self.axes]
        pixels, inside = zip(*(axis.pixel(*counts) for axis, *counts in self._counters(taps, windows)), strict=True)
        tables = self._flat(pixels, [axis.size for axis in self.axes]), reduce(Table.__mul__, inside)
        return self._matrix(tables[0], (*taps, *windows)), self._matrix(tables[1], (*taps, *windows))

    def _readers(self) -> list[Table]:
        """For each pixel, along the second dimension: the windows that may read it, their taps, and whether they do."""
        overlaps, sizes = [axis.overlap for axis in self.axes], [axis.size for axis in self.axes]
        found = (axis.reader(*counts) for axis, *counts in self._counters(overlaps, sizes))
        windows, taps, reads = zip(*found, strict=True)
        window = self._flat(windows, [axis.windows for axis in self.axes])
        tables = window, self._flat(taps, [axis.taps for axis in self.axes]), reduce(Table.__mul__, reads)
        return [self._matrix(table, (*overlaps, *sizes)) for table in tables]

    def unfold(self, pixels: Value, *, taps_first: bool = True, exact: bool = True) -> Value:
        """[taps, windows, channels], or else [windows, taps * channels]. Outside the image are zeros."""
        b, channels = self.b, shape_of(pixels)[1]
        if self.are_pixels:
            return b.with_rank(pixels, 3) if taps_first else pixels
        table, inside = self.sources()
        if not taps_first:
            table, inside = (x.transposed().reshape((1, self.count * self.taps)) for x in (table, inside))
        shape = None if taps_first else (self.count, self.taps * channels)
        return look_up(b, pixels, table, (1, self.batch), shape, valid=inside if self.overhangs else None, exact=exact)

    def fold(self, x: Value, *, taps_first: bool = True, exact: bool = True) -> Value:
        """The adjoint of `unfold`. Taps first, one tap may stand for all."""
        b, taps = self.b, shape_of(x)[0] if taps_first else self.taps
        rows = b.reshape(x, (taps * self.count, math.prod(shape_of(x)) // (taps * self.count)))
        if self.are_pixels:
            return rows
        window, tap, reads = self._readers()
        table = window if taps == 1 else tap * self.count + window if taps_first else window * taps + tap
        images = taps if taps_first else 1, self.batch
        return over_first(tt.SumOp, b, look_up(b, rows, table, images, valid=reads, exact=exact))

    def areas(self) -> Table:
        """How many pixels each window has, as [windows, 1]."""
        return self.sources()[1].call("sum.dim_IntList", (self.count,), [0]).reshape((self.count, 1))
