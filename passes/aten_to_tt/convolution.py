"""Convolution, and the unfolding and folding of windows."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import Shape, is_float, rank_of, shape_of, with_size
from ttc.passes.aten_to_tt.bands import BandedConvolution
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.normalization import per_channel
from ttc.passes.aten_to_tt.windows import Sizes, Windows, from_pixels, per_dim, sliding, to_pixels
from ttc.passes.rewrite.images import from_rows, to_rows

# ttnn.conv2d's table of windows overflows for a narrower result (tt-metal#35207), so that gets spare columns.
_NARROWEST_RESULT = 4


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
    """ttnn.conv2d where it can serve, and otherwise a product with the unfolded windows."""
    window = stride, padding, dilation
    if transposed:
        spread = BandedConvolution(b, b.shape, shape_of(weight), shape_of(x), window, groups).transposed(x, weight)
        return per_channel(b, spread, scale=None, shift=bias)
    # ttnn.conv2d prepares its weights on the host. Those of a 1 x 1 depthwise one do not suit the kernel that it runs.
    weights_on_host = all(producer(value, tt.FromTorchOp) for value in (weight, bias) if value is not None)
    is_depthwise_1x1 = groups > 1 and math.prod(shape_of(weight)[1:]) == 1
    if rank_of(x) > 4 or is_depthwise_1x1 or not weights_on_host or not is_float(b.dtype):
        product = BandedConvolution(b, shape_of(x), shape_of(weight), b.shape, window, groups).forward(x, weight)
        return per_channel(b, product, scale=None, shift=bias)
    return _conv2d(b, x, weight, bias, *window, groups)


def _conv2d(
    b: Lowering,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Value:
    def pair(values: Sequence[int], neutral: int) -> tuple[int, int]:
        """A setting for the height and the width. A 1-D convolution gets the `neutral` one for its height."""
        return (values[0] if rank_of(x) == 4 else neutral, values[-1])

    kernel = b.reshape(weight, _planar(shape_of(weight)))
    batch, channels, height, width = _planar(shape_of(x))
    _, out_channels, _, out_width = _planar(b.shape)
    stride, padding, dilation = pair(stride, 1), pair(padding, 0), pair(dilation, 1)
    pointwise = shape_of(kernel)[2:] == stride == (1, 1) and padding == (0, 0)
    spare = 0 if pointwise else max(_NARROWEST_RESULT - out_width, 0)
    if spare:
        vertical, horizontal = padding
        padding = (vertical, vertical, horizontal, horizontal + spare * stride[1])  # Top, bottom, left and right.
    if bias is None and groups == channels == out_channels and shape_of(kernel)[2] == 1:
        # With no bias, ttnn picks a kernel that hangs if its table of windows is in DRAM (tt-metal#47799).
        bias = b.full((out_channels,), 0.0, b.dtype)
    rows = b(
        tt.Conv2dOp,
        input_tensor=to_rows(b, x),
        weight_tensor=kernel,
        bias_tensor=None if bias is None else b.with_rank(bias, 4),
        in_channels=channels,
        out_channels=out_channels,
        batch_size=batch,
        input_height=height,
        input_width=width,
        kernel_size=shape_of(kernel)[2:],
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )
    return b.slice(from_rows(b, rows, with_size(b.shape, -1, out_width + spare)), -1, 0, out_width)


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
