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
from ttc.passes.aten_to_tt.convolution3d import Window, by_frames, by_kernel
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.normalization import per_channel
from ttc.passes.aten_to_tt.windows import Sizes, Windows, from_pixels, per_dim, sliding, to_pixels
from ttc.passes.rewrite.images import from_rows, to_rows

# ttnn.conv2d's table of windows overflows for a narrower result (tt-metal#35207), so that gets spare columns.
_NARROWEST_RESULT = 4
_MOST_SPACING = 4  # With longer strides, ttnn.conv_transpose2d spends more on zeros than a look-up costs.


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
    """One of ttnn's convolutions where it can serve, and otherwise a product with the unfolded windows."""
    window = per_dim(stride, rank_of(x) - 2), per_dim(padding, rank_of(x) - 2), per_dim(dilation, rank_of(x) - 2)
    # ttnn's convolutions of two dimensions prepare their weights on the host.
    weights_on_host = all(producer(value, tt.FromTorchOp) for value in (weight, bias) if value is not None)
    suits_2d = weights_on_host and is_float(b.dtype)
    if transposed:
        if suits_2d and groups == 1 and (native := _conv_transpose2d(b, x, weight, bias, window, output_padding)):
            return native
        spread = BandedConvolution(b, b.shape, shape_of(weight), shape_of(x), window, groups).transposed(x, weight)
        return per_channel(b, spread, scale=None, shift=bias)
    if rank_of(x) == 5 and groups == 1 and is_float(b.dtype) and (native := by_kernel(b, x, weight, bias, window)):
        return native
    # The prepared weights of a 1 x 1 depthwise convolution do not suit the kernel that ttnn runs.
    is_depthwise_1x1 = groups > 1 and shape_of(weight)[1] * math.prod(shape_of(weight)[2:][-2:]) == 1
    if suits_2d and not is_depthwise_1x1:
        with suppress(_Unsuited):
            if rank_of(x) < 5:
                return _conv2d(b, x, weight, bias, b.shape, window, groups)
            in_frames = window[0][1:], window[1][1:], window[2][1:]
            return by_frames(b, x, weight, bias, window, partial(_conv2d, b, window=in_frames, groups=groups))
    product = BandedConvolution(b, shape_of(x), shape_of(weight), b.shape, window, groups).forward(x, weight)
    return per_channel(b, product, scale=None, shift=bias)


def _pair(x: Value, values: Sizes, neutral: int) -> tuple[int, int]:
    """A setting for the height and the width of `x`. A signal gets the `neutral` one for its height."""
    return (values[0] if rank_of(x) == 4 else neutral, values[-1])


def _arguments(b: Lowering, x: Value, weight: Value, bias: Value | None, window: Window, groups: int) -> dict[str, Any]:
    """Those that ttnn's convolutions share."""
    batch, channels, height, width = _planar(shape_of(x))
    kernel, (stride, padding, dilation), filters = _planar(shape_of(weight)), window, b.shape[1]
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
    """`shape` is the result's."""
    arguments, out_width = _arguments(b, x, weight, bias, window, groups), shape[-1]
    kernel, stride, (vertical, horizontal) = (arguments[name] for name in ("kernel_size", "stride", "padding"))
    pointwise = kernel == stride == (1, 1) and vertical == horizontal == 0
    spare = 0 if pointwise else max(_NARROWEST_RESULT - out_width, 0)
    if spare:  # Top, bottom, left and right.
        arguments["padding"] = (vertical, vertical, horizontal, horizontal + spare * stride[1])
    op = b.op(tt.Conv2dOp, **arguments)
    assert isinstance(op, tt.Conv2dOp)
    if not op.has_room_for_windows(b.target) or not b.rejections.has_last_resort(op):
        raise _Unsuited
    return b.slice(from_rows(b, op.result, with_size(shape, -1, out_width + spare)), -1, 0, out_width)


def _conv_transpose2d(
    b: Lowering, x: Value, weight: Value, bias: Value | None, window: Window, output_padding: Sizes
) -> Value | None:
    """ttnn's kernel, for an image that fits L1 together with the zeros that the kernel puts between its pixels."""
    stride, padding, dilation = window
    reaches = [(taps - 1) * gap for taps, gap in zip(shape_of(weight)[2:], dilation, strict=True)]
    has_window = any(reaches) and all(cut <= reach for cut, reach in zip(padding, reaches, strict=True))
    if rank_of(x) > 4 or not has_window or math.prod(stride) > _MOST_SPACING or b.shape[-1] < _NARROWEST_RESULT:
        return None
    if not b.has_kernel(tt.ConvTranspose2dOp):
        return None
    arguments = _arguments(b, x, weight, bias, window, groups=1)
    op = b.op(tt.ConvTranspose2dOp, **arguments, output_padding=_pair(x, output_padding, 0))
    return from_rows(b, op.result, b.shape) if op.configs(b.target)[0].settings["shard_layout"] else None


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
