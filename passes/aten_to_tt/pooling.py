"""Max and average pooling. ttnn's kernels do what they can, and `Windows` the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.powers import divide
from ttc.passes.aten_to_tt.windows import (
    AdaptiveAxis,
    Axis,
    Sizes,
    Windows,
    from_pixels,
    look_up,
    over_first,
    sliding,
    to_pixels,
)
from ttc.passes.rewrite.images import from_rows, to_rows


def windows_over(b: Lowering, shape: Shape, axes: Sequence[Axis]) -> Windows:
    return Windows(b, math.prod(shape[: -len(axes) - 1]), axes)


def adaptive(source: Sizes, result: Sizes) -> list[Axis]:
    return list(map(AdaptiveAxis.of, source, result))


def _has_kernel(axes: Sequence[Axis]) -> bool:
    """A window that is larger than the padded image, as ceil mode allows, would crash ttnn."""
    fits = (type(x) is Axis and x.dilation * (x.taps - 1) < x.size + 2 * x.padding for x in axes)
    return len(axes) == 2 and all(fits)


def _kernel(kind: type[tt.PoolOp], b: Lowering, x: Value, axes: Sequence[Axis], **options: Any) -> Value:
    image = b.with_rank(x, 4)
    batch, channels, height, width = shape_of(image)
    rows = b(
        kind,
        to_rows(b, image),
        batch_size=batch,
        input_h=height,
        input_w=width,
        channels=channels,
        kernel_size=[axis.taps for axis in axes],
        stride=[axis.stride for axis in axes],
        padding=[axis.padding for axis in axes],
        **options,
    )
    return from_rows(b, rows, (batch, channels, *b.shape[-2:]))


def _maxima(b: Lowering, x: Value, axes: Sequence[Axis], ceil_mode: bool = False) -> list[Value | None]:
    """The values and, if the op has a use for them, the indices. ttnn's kernel would round a float32."""
    dims, windows = len(axes), windows_over(b, shape_of(x), axes)
    wants_indices = any(result.uses for result in b.source.results[1:])
    if any(axis.padding and axis.dilation > axis.size for axis in axes):
        raise Unsupported("a dilated window could miss the image altogether")
    if _has_kernel(axes) and dtype_of(x) == tt.DType.BF16 and not wants_indices:
        dilation = [axis.dilation for axis in axes]
        return [_kernel(tt.MaxPool2dOp, b, x, axes, dilation=dilation, ceil_mode=ceil_mode), None]
    # A tap outside the image reads one of the window's other pixels.
    table, inside = windows.sources()
    table = table.otherwise(inside, (table * inside).call("amax", (windows.count,), [0]))
    taps = look_up(b, to_pixels(b, x, dims), table, (1, windows.batch))
    best = over_first(tt.MaxOp, b, taps)
    if not wants_indices:
        return [from_pixels(b, best, b.shape, dims), None]
    area = windows.pixels // windows.batch
    places = (table % area).upload((*table.shape, 1), tt.DType.I32)
    beaten = b(tt.MultiplyOp, b.cast(b(tt.LtOp, taps, best), tt.DType.I32), area)
    first = over_first(tt.MinOp, b, b(tt.AddOp, beaten, places))
    return [from_pixels(b, result, b.shape, dims) for result in (best, first)]


def max_pool_with_indices(dims: int, b: Lowering, x: Value, *arguments: Any) -> list[Value | None]:
    *window, ceil_mode = arguments
    return _maxima(b, x, sliding(shape_of(x)[-dims:], b.shape[-dims:], *window), ceil_mode)


@lowers("max_pool2d")
def max_pool(b: Lowering, *arguments: Any) -> list[Value | None]:
    return max_pool_with_indices(2, b, *arguments)[:1]


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(b: Lowering, x: Value, size: Sizes) -> list[Value | None]:
    return _maxima(b, x, adaptive(shape_of(x)[-len(size) :], size))


def averaged(windows: Windows, sums: Value, with_padding: bool = False, divisor: int | None = None) -> Value:
    """Divide each row by the size of its window. Padding may count, but what ceil mode adds beyond it does not."""
    b = windows.b
    if with_padding:
        padded = [replace(axis, size=axis.size + 2 * axis.padding, padding=0) for axis in windows.axes[1:]]
        windows = Windows(b, windows.batch, padded)
    varies = windows.overhangs and not divisor
    area = windows.areas().upload((windows.count, 1), b.dtype) if varies else divisor or windows.taps
    return divide(b, sums, area, None if is_float(b.dtype) else "trunc")


def _means(
    b: Lowering,
    x: Value,
    axes: Sequence[Axis],
    ceil_mode: bool = False,
    with_padding: bool = False,
    divisor: int | None = None,
) -> Value:
    if _has_kernel(axes) and is_float(b.dtype) and (divisor or 1) > 0:
        options = {"ceil_mode": ceil_mode, "count_include_pad": with_padding, "divisor_override": divisor}
        return _kernel(tt.AvgPool2dOp, b, x, axes, **options)
    windows = windows_over(b, shape_of(x), axes)
    sums = over_first(tt.SumOp, b, windows.unfold(to_pixels(b, x, len(axes))))
    return from_pixels(b, averaged(windows, sums, with_padding, divisor), b.shape, len(axes))


def avg_pool(dims: int, b: Lowering, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, *options: Any) -> Value:
    return _means(b, x, sliding(shape_of(x)[-dims:], b.shape[-dims:], kernel, stride, padding, [1]), *options)


@lowers("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_avg_pool(b: Lowering, x: Value, size: Sizes) -> Value:
    return x if shape_of(x) == b.shape else _means(b, x, adaptive(shape_of(x)[-len(size) :], size))


for _dims in (2, 3):
    lowers(f"max_pool{_dims}d_with_indices")(partial(max_pool_with_indices, _dims))
    lowers(f"avg_pool{_dims}d")(partial(avg_pool, _dims))
