"""Max and average pooling. ttnn's kernels do what they can, and `Windows` the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of, with_size
from ttc.passes.aten_to_tt.bands import Band, bands_of_windows
from ttc.passes.aten_to_tt.look_ups import look_up
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.powers import divide
from ttc.passes.aten_to_tt.windows import (
    PAIRWISE,
    AdaptiveAxis,
    Axis,
    Sizes,
    Windows,
    from_pixels,
    reduce_first_dim,
    sliding,
    to_pixels,
)
from ttc.passes.rewrite.images import from_rows, to_rows
from ttc.passes.rewrite.tables import Table

_SLICES_PER_BAND = 8


def windows_over(b: Lowering, shape: Shape, axes: Sequence[Axis]) -> Windows:
    """The windows over a tensor of this shape. Whatever stands before its channels is the batch."""
    return Windows(b, math.prod(shape[: -len(axes) - 1]), axes)


def adaptive(source: Sizes, result: Sizes) -> list[Axis]:
    return list(map(AdaptiveAxis.of, source, result))


def has_pooling_kernel(axes: Sequence[Axis]) -> bool:
    """Whether ttnn can pool these windows. One that is larger than the padded image, as in ceil mode, crashes it."""
    if len(axes) != 2 or any(isinstance(axis, AdaptiveAxis) for axis in axes):
        return False
    return all(axis.dilation * (axis.taps - 1) < axis.size + 2 * axis.padding for axis in axes)


def _kernel(kind: type[tt.PoolOp], b: Lowering, x: Value, axes: Sequence[Axis], **options: Any) -> Value:
    image = b.with_rank(x, 4)
    batch, channels, height, width = shape_of(image)
    rows, spare = to_rows(b, image), -channels % tt.TILE_SIZE if channels > tt.TILE_SIZE else 0
    rows = b(
        kind,
        b(tt.PadOp, rows, [(0, spare)]) if spare else rows,
        batch_size=batch,
        input_h=height,
        input_w=width,
        channels=channels + spare,
        kernel_size=[axis.taps for axis in axes],
        stride=[axis.stride for axis in axes],
        padding=[axis.padding for axis in axes],
        output_layout=tt.Layout.TILE if channels > tt.HALF_TILE else tt.Layout.ROW_MAJOR,
        **options,
    )
    return from_rows(b, b.slice(rows, -1, 0, channels), (batch, channels, *(axis.windows for axis in axes)))


def maxima_by_kernel(b: Lowering, x: Value, axes: Sequence[Axis], ceil_mode: bool) -> Value:
    return _kernel(tt.MaxPool2dOp, b, x, axes, dilation=[axis.dilation for axis in axes], ceil_mode=ceil_mode)


def may_miss_the_image(axes: Sequence[Axis]) -> bool:
    return any(axis.padding and axis.dilation > axis.size for axis in axes)


def _rows_for_maxima(windows: Windows) -> Table:
    """The row that each tap reads. One outside the image reads the window's last pixel, which changes no maximum."""
    table, inside = windows.sources()
    return table.where(inside, (table * inside).call("amax", (windows.count,), [0]))


def taps_for_maxima(b: Lowering, windows: Windows, pixels: Value) -> Value:
    """Like `Windows.unfold`, but with no zeros for the padding."""
    return (
        look_up(b, pixels, _rows_for_maxima(windows), (1, windows.batch))
        if windows.overhangs
        else windows.unfold(pixels)
    )


def _suits_slices(axes: Sequence[Axis], bands: Sequence[Band]) -> bool:
    """Whether a slice for each tap of each axis makes fewer ops than to look up the windows of each band."""
    return len(bands) > 1 and sum(axis.taps for axis in axes) <= _SLICES_PER_BAND * len(bands)


def _by_slices(kind: type[tt.TtOp], b: Lowering, x: Value, axes: Sequence[Axis], outside: float) -> Value:
    """Pool along one axis after another, where each tap is a slice of the padded image."""
    for dim, axis in enumerate(axes, start=-len(axes)):
        reach = (axis.windows - 1) * axis.stride + 1
        beyond = reach + (axis.taps - 1) * axis.dilation - axis.padding - axis.size
        x = b.concat([*_filler(b, x, dim, axis.padding, outside), x, *_filler(b, x, dim, beyond, outside)], dim)
        starts = range(0, axis.taps * axis.dilation, axis.dilation)
        taps = (b.slice(x, dim, start, start + reach, axis.stride) for start in starts)
        x = reduce(partial(b, PAIRWISE[kind]), taps)
    return x


def _filler(b: Lowering, x: Value, dim: int, size: int, value: float) -> list[Value]:
    return [b.full(with_size(shape_of(x), dim, size), value, dtype_of(x))] if size > 0 else []


def _maxima(b: Lowering, x: Value, axes: Sequence[Axis], ceil_mode: bool = False) -> list[Value | None]:
    """Each window's maximum and, if it is used, its index. ttnn's kernel would round a float32 to bfloat16."""
    wants_indices = any(result.uses for result in b.source.results[1:])
    if may_miss_the_image(axes):
        raise Unsupported("a dilated window could miss the image altogether")
    if has_pooling_kernel(axes) and dtype_of(x) == tt.DType.BF16 and not wants_indices:
        return [maxima_by_kernel(b, x, axes, ceil_mode), None]
    bands = bands_of_windows(shape_of(x), b.shape, axes)
    if not wants_indices and _suits_slices(axes, bands):
        lowest = -math.inf if is_float(b.dtype) else tt.INT32_RANGE.start
        return [_by_slices(tt.MaxOp, b, x, axes, lowest), None]
    maxima, indices = [], []
    for band in bands:
        best, first = _looked_up_maxima(b, band.of_image(b, x), band.result_shape(b.shape), band.axes, wants_indices)
        maxima.append(best)
        if first is not None:
            indices.append(b(tt.AddOp, first, band.first_position) if band.first_position else first)
    return [b.concat(maxima, bands[0].dim), b.concat(indices, bands[0].dim) if indices else None]


def _looked_up_maxima(
    b: Lowering, x: Value, shape: Shape, axes: Sequence[Axis], wants_indices: bool
) -> tuple[Value, Value | None]:
    dims, windows = len(axes), windows_over(b, shape_of(x), axes)
    taps = taps_for_maxima(b, windows, to_pixels(b, x, dims))
    best = reduce_first_dim(tt.MaxOp, b, taps)
    if not wants_indices:
        return from_pixels(b, best, shape, dims), None
    # The index is the lowest position that holds the maximum, so the other taps' positions are pushed past the image.
    area = windows.pixels // windows.batch
    positions = (_rows_for_maxima(windows) % area).upload((windows.taps, windows.count, 1), tt.DType.I32)
    penalty = b(tt.MultiplyOp, b.cast(b(tt.LtOp, taps, best), tt.DType.I32), area)
    first = reduce_first_dim(tt.MinOp, b, b(tt.AddOp, penalty, positions))
    return from_pixels(b, best, shape, dims), from_pixels(b, first, shape, dims)


def max_pool_with_indices(dims: int, b: Lowering, x: Value, *arguments: Any) -> list[Value | None]:
    *window, ceil_mode = arguments
    return _maxima(b, x, sliding(shape_of(x)[-dims:], b.shape[-dims:], *window), ceil_mode)


@lowers("max_pool2d")
def max_pool(b: Lowering, *arguments: Any) -> list[Value | None]:
    values, _ = max_pool_with_indices(2, b, *arguments)
    return [values]


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(b: Lowering, x: Value, size: Sizes) -> list[Value | None]:
    return _maxima(b, x, adaptive(shape_of(x)[-len(size) :], size))


def averaged(
    b: Lowering, sums: Value, axes: Sequence[Axis], with_padding: bool = False, divisor: int | None = None
) -> Value:
    """Divide each window's sum by its size. Padding may count, but what ceil mode adds beyond it does not."""
    if with_padding:
        axes = [replace(axis, size=axis.size + 2 * axis.padding, padding=0) for axis in axes]
    windows, rounding = Windows(b, 1, axes), None if is_float(b.dtype) else "trunc"
    if divisor or not windows.overhangs:
        return divide(b, sums, divisor or windows.taps, rounding)
    return divide(b, sums, windows.areas().upload(tuple(axis.windows for axis in axes), b.dtype), rounding)


def _means(
    b: Lowering,
    x: Value,
    axes: Sequence[Axis],
    ceil_mode: bool = False,
    with_padding: bool = False,
    divisor: int | None = None,
) -> Value:
    if has_pooling_kernel(axes) and is_float(b.dtype) and (divisor or 1) > 0:
        options = {"ceil_mode": ceil_mode, "count_include_pad": with_padding, "divisor_override": divisor}
        return _kernel(tt.AvgPool2dOp, b, x, axes, **options)
    bands = bands_of_windows(shape_of(x), b.shape, axes)
    if _suits_slices(axes, bands):
        sums = _by_slices(tt.SumOp, b, b.cast(x, b.widest_float) if is_float(b.dtype) else x, axes, 0)
        return averaged(b, sums, axes, with_padding, divisor)
    dims, parts = len(axes), []
    for band in bands:
        image = band.of_image(b, x)
        sums = reduce_first_dim(
            tt.SumOp, b, windows_over(b, shape_of(image), band.axes).unfold(to_pixels(b, image, dims))
        )
        parts.append(from_pixels(b, sums, band.result_shape(b.shape), dims))
    return averaged(b, b.concat(parts, bands[0].dim), axes, with_padding, divisor)


def avg_pool(dims: int, b: Lowering, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, *options: Any) -> Value:
    axes = sliding(shape_of(x)[-dims:], b.shape[-dims:], kernel, stride, padding, dilation=[1])
    return _means(b, x, axes, *options)


@lowers("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_avg_pool(b: Lowering, x: Value, size: Sizes) -> Value:
    return x if shape_of(x) == b.shape else _means(b, x, adaptive(shape_of(x)[-len(size) :], size))


for _dims in (2, 3):
    lowers(f"max_pool{_dims}d_with_indices")(partial(max_pool_with_indices, _dims))
    lowers(f"avg_pool{_dims}d")(partial(avg_pool, _dims))
