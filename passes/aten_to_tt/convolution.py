"""Convolution, and the unfolding and folding of windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import Shape, is_float, rank_of, shape_of, with_size
from ttc.passes.aten_to_tt.bands import BandedConvolution
from ttc.passes.aten_to_tt.convolution3d import by_frames, by_kernel, kernel_block
from ttc.passes.aten_to_tt.filters import by_taps, mirrored, tap_selectors, ungrouped
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.matmul import matmul
from ttc.passes.aten_to_tt.normalization import per_channel
from ttc.passes.aten_to_tt.windows import Sizes, Window, Windows, from_pixels, per_dim, sliding, to_pixels
from ttc.passes.rewrite.images import from_rows, to_rows

# ttnn.conv2d's table of windows overflows for a narrower result (tt-metal#35207), so that gets spare columns.
_NARROWEST_RESULT = 4
_MOST_SPACING = 4  # With longer strides, ttnn.conv_transpose2d spends more on zeros than a look-up costs.
_FEW_CHANNELS = tt.TILE_SIZE // 4
_WIDEST_SELECTION = 1024  # The work of selecting a window's elements grows with the square of their number.
_MOST_GROUPED_FILTERS = 256  # With more, the zeros between the groups cost more than to lay out the windows.


class _Unsuited(Exception):
    """ttnn.conv2d has no room for the windows, or has rejected the convolution with each config."""


def _planar(shape: Shape) -> Shape:
    """The shape of a 1-D convolution's tensor as that of an image of height one. An image's shape stays."""
    batch, channels, *outer, width = shape
    return batch, channels, math.prod(outer), width


@lowers("convolution")
def convolution(
    b: Lowering,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    window = window_of(x, stride, padding, dilation)
    return (convolve_transposed if transposed else convolve)(b, x, weight, bias, b.shape, window, groups)


def window_of(x: Value, stride: Sizes, padding: Sizes, dilation: Sizes) -> Window:
    dims = rank_of(x) - 2
    return Window(per_dim(stride, dims), per_dim(padding, dims), per_dim(dilation, dims))


def _suits_2d(b: Lowering, *weights: Value | None) -> bool:
    """ttnn's convolutions of two dimensions prepare their weights on the host."""
    return is_float(b.dtype) and all(producer(value, tt.FromTorchOp) for value in weights if value is not None)


def convolve(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, groups: int
) -> Value:
    """One of ttnn's convolutions where it can serve, and otherwise a product with the unfolded windows.

    `shape` is the result's.
    """
    if not _suits_2d(b, weight, bias):
        if native := _with_filters_on_device(b, x, weight, bias, shape, window, groups):
            return native
    elif native := _with_filters_on_host(b, x, weight, bias, shape, window, groups):
        return native
    product = BandedConvolution(b, shape_of(x), shape_of(weight), shape, window, groups).forward(x, weight)
    return per_channel(b, product, scale=None, shift=bias)


def _with_filters_on_host(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, groups: int
) -> Value | None:
    _, channels, *kernel = shape_of(weight)
    is_plain_volume = len(kernel) == 3 and groups == 1 and channels % tt.TILE_SIZE == 0 and set(window.dilation) == {1}
    if is_plain_volume and kernel_block(b, channels, kernel):
        return by_kernel(b, x, weight, bias, shape, window)
    # The prepared weights of a 1 x 1 depthwise convolution do not suit the kernel that ttnn runs.
    if groups > 1 and channels * math.prod(kernel[-2:]) == 1:
        return None
    with suppress(_Unsuited):
        if rank_of(x) < 5:
            return _conv2d(b, x, weight, bias, shape, window, groups)
        in_frames = Window(*(sizes[1:] for sizes in window))
        return by_frames(b, x, weight, bias, shape, window, partial(_conv2d, b, window=in_frames, groups=groups))
    return None


def _suits_matrix(b: Lowering, channels: int, kernel: Sizes, shape: Shape, groups: int) -> bool:
    """Whether to convolve by one matrix. With groups it is mostly zeros, and must be smaller than the windows are."""
    is_small = groups == 1 or shape[1] <= min(_MOST_GROUPED_FILTERS, math.prod(shape) // shape[1])
    return math.prod(kernel) > 1 and is_small and kernel_block(b, channels, kernel) is not None


def _with_filters_on_device(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, groups: int
) -> Value | None:
    """ttnn's convolution of volumes takes its filters as a plain matrix, which needs no preparation."""
    filters, _, *kernel = shape_of(weight)
    if groups == 1 and (windows := few_channels_unfolded(b, x, kernel, shape, window)):
        matrix = b.reshape(by_taps(b, weight), (shape_of(windows)[-1], filters))
        return per_channel(b, from_rows(b, matmul(b, windows, matrix), shape), scale=None, shift=bias)
    if not _suits_matrix(b, shape_of(x)[1], kernel, shape, groups):
        return None
    return by_kernel(b, x, ungrouped(b, weight, groups), bias, shape, window)


def few_channels_unfolded(b: Lowering, x: Value, kernel: Sizes, shape: Shape, window: Window) -> Value | None:
    """A row for each window, with each tap's channels. A look-up would pad each of those to a tile.

    So ttnn's convolution lays them out, by constant filters. `shape` is that of a result with these windows.
    """
    channels, width = shape_of(x)[1], shape_of(x)[1] * math.prod(kernel)
    if channels > _FEW_CHANNELS or not channels < width <= _WIDEST_SELECTION or rank_of(x) > 4 or not is_float(b.dtype):
        return None
    with suppress(_Unsuited):
        selectors = tap_selectors(b, channels, tuple(kernel))
        return to_rows(b, _conv2d(b, x, selectors, None, with_size(shape, 1, width), window, groups=1))
    return None


def convolve_transposed(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, groups: int
) -> Value:
    """A transposed convolution, which is also the gradient of a convolution's input. `shape` is the result's."""
    if not _suits_2d(b, weight, bias):
        if native := _by_mirrored_filters(b, x, weight, bias, shape, window, groups):
            return native
    elif groups == 1 and (native := _conv_transpose2d(b, x, weight, bias, shape, window)):
        return native
    spread = BandedConvolution(b, shape, shape_of(weight), shape_of(x), window, groups).transposed(x, weight)
    return per_channel(b, spread, scale=None, shift=bias)


def _reaches(weight: Value, window: Window) -> list[int]:
    """How far the last tap lies from the first, in each dimension."""
    return [(taps - 1) * gap for taps, gap in zip(shape_of(weight)[2:], window.dilation, strict=True)]


def _spaced_sizes(weight: Value, shape: Shape, window: Window) -> list[int] | None:
    """The image's sizes with zeros between its pixels, if a plain convolution of that suits for the transposed one."""
    (stride, padding, _), reaches = window, _reaches(weight, window)
    has_window = any(reaches) and all(cut <= reach for cut, reach in zip(padding, reaches, strict=True))
    if not has_window or math.prod(stride) > _MOST_SPACING:
        return None
    return [size + 2 * cut - reach for size, cut, reach in zip(shape[2:], padding, reaches, strict=True)]


def _by_mirrored_filters(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, groups: int
) -> Value | None:
    """Windows that do not overlap are left to a product, which spends nothing on zeros."""
    (stride, padding, dilation), (batch, channels, *sizes) = window, shape_of(x)
    spaced, reaches = _spaced_sizes(weight, shape, window), _reaches(weight, window)
    overlaps = any(reach >= step for reach, step in zip(reaches, stride, strict=True))
    if not spaced or not overlaps or not _suits_matrix(b, channels, shape_of(weight)[2:], shape, groups):
        return None
    ones = (1,) * len(sizes)
    if spaced != sizes:
        pixels = Windows(b, batch, sliding(spaced, sizes, ones, stride, [0], [1]))
        x = from_rows(
            b, pixels.fold(to_pixels(b, x, len(sizes)), taps_first=False, exact=False), (batch, channels, *spaced)
        )
    borders = [reach - cut for reach, cut in zip(reaches, padding, strict=True)]
    return by_kernel(b, x, mirrored(b, ungrouped(b, weight, groups)), bias, shape, Window(ones, borders, dilation))


def _pair(x: Value, values: Sizes, neutral: int) -> tuple[int, int]:
    """A setting for the height and the width of `x`. A signal gets the `neutral` one for its height."""
    return (values[0] if rank_of(x) == 4 else neutral, values[-1])


def _arguments(
    b: Lowering, x: Value, weight: Value, bias: Value | None, filters: int, window: Window, groups: int
) -> dict[str, Any]:
    """Those that ttnn's convolutions share."""
    batch, channels, height, width = _planar(shape_of(x))
    kernel, (stride, padding, dilation) = _planar(shape_of(weight)), window
    if bias is None and groups == channels == filters and kernel[2] == 1:
        # With no bias, ttnn picks a kernel that hangs if its table of windows is in DRAM (tt-metal#47799).
        bias = b.full((filters,), 0.0, b.dtype)
    return {
        "weight_tensor": b.reshape(weight, kernel),
        "input_tensor": to_rows(b, x),
        "bias_tensor": None if bias is None else b.with_rank(bias, 4),
        "in_channels": channels,
        "out_channels": filters,
        "batch_size": batch,
        "input_height": height,
        "input_width": width,
        "kernel_size": kernel[2:],
        "stride": _pair(x, stride, 1),
        "padding": _pair(x, padding, 0),
        "dilation": _pair(x, dilation, 1),
        "groups": groups,
    }


def _conv2d(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, groups: int
) -> Value:
    arguments, out_width = _arguments(b, x, weight, bias, shape[1], window, groups), shape[-1]
    kernel, stride, (vertical, horizontal) = (arguments[name] for name in ("kernel_size", "stride", "padding"))
    pointwise = kernel == stride == (1, 1) and vertical == horizontal == 0
    spare = 0 if pointwise else max(_NARROWEST_RESULT - out_width, 0)
    if spare:  # Top, bottom, left and right.
        arguments["padding"] = (vertical, vertical, horizontal, horizontal + spare * stride[1])
    op = b.op(tt.Conv2dOp, **arguments)
    assert isinstance(op, tt.Conv2dOp)
    if not op.has_room_for_windows(b.target) or not b.rejections.has_untried_config(op):
        raise _Unsuited
    return b.slice(from_rows(b, op.result, with_size(shape, -1, out_width + spare)), -1, 0, out_width)


def _conv_transpose2d(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window
) -> Value | None:
    """ttnn's kernel, for an image that fits L1 together with the zeros that the kernel puts between its pixels."""
    spaced = _spaced_sizes(weight, shape, window)
    if not spaced or rank_of(x) > 4 or shape[-1] < _NARROWEST_RESULT or not b.has_kernel(tt.ConvTranspose2dOp):
        return None
    after_last = [
        size - (given - 1) * step - 1 for size, given, step in zip(spaced, shape_of(x)[2:], window.stride, strict=True)
    ]
    arguments = _arguments(b, x, weight, bias, shape[1], window, groups=1)
    op = b.op(tt.ConvTranspose2dOp, **arguments, output_padding=_pair(x, after_last, 0))
    return from_rows(b, op.result, shape) if op.configs(b.target)[0].settings["shard_layout"] else None


def _patches(b: Lowering, shape: Shape, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Windows:
    """The windows of `im2col` and `col2im`, over images of this shape."""
    settings = zip(shape[-2:], *(per_dim(values, 2) for values in (kernel, dilation, padding, stride)), strict=True)
    counts = [(size + 2 * border - gap * (taps - 1) - 1) // step + 1 for size, taps, gap, border, step in settings]
    return Windows(b, math.prod(shape[:-3]), sliding(shape[-2:], counts, kernel, stride, padding, dilation))


@lowers("im2col")
def im2col(b: Lowering, x: Value, *window: Sizes) -> Value:
    windows = _patches(b, shape_of(x), *window)
    columns = windows.unfold(to_pixels(b, x, 2))
    channels, windows_per_image = shape_of(x)[-3], b.shape[-1]
    return b.permute(b.reshape(columns, (windows.taps, windows.batch, windows_per_image, channels)), (1, 3, 0, 2))


@lowers("col2im")
def col2im(b: Lowering, x: Value, size: Sizes, *window: Sizes) -> Value:
    windows = _patches(b, b.shape, *window)
    channels, windows_per_image = b.shape[-3], shape_of(x)[-1]
    columns = b.permute(b.reshape(x, (windows.batch, channels, windows.taps, windows_per_image)), (2, 0, 3, 1))
    sums = windows.fold(columns)
    return from_pixels(b, b(tt.NeOp, sums, 0) if b.gives_bool else sums, b.shape, 2)
