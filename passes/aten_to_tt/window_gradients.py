"""The gradients of convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from ttc.dialects import aten, tt
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.passes.aten_to_tt.bands import Band, BandedConvolution, bands_of_pixels, bands_of_windows
from ttc.passes.aten_to_tt.convolution import convolve, convolve_transposed, few_channels_unfolded, window_of
from ttc.passes.aten_to_tt.filters import from_taps
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.matmul import matmul
from ttc.passes.aten_to_tt.pooling import (
    adaptive,
    averaged,
    has_pooling_kernel,
    maxima_by_kernel,
    may_miss_the_image,
    taps_for_maxima,
    windows_over,
)
from ttc.passes.aten_to_tt.windows import Axis, Sizes, Window, from_pixels, reduce_first_dim, sliding, to_pixels
from ttc.passes.rewrite.images import to_rows
from ttc.passes.rewrite.tables import Table

_MOST_CLAIMS = 60  # So many powers of four are normal floats.


@lowers("convolution_backward")
def convolution_backward(
    b: Lowering,
    gradient: Value,
    x: Value,
    weight: Value,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    output_mask: Sequence[bool],
) -> list[Value | None]:
    """The gradients of the input, the weight and the bias, as far as they are used."""
    window = window_of(x, stride, padding, dilation)
    x_is_wanted, weight_is_wanted, bias_is_wanted = (bool(value.uses) for value in b.source.results)
    x_gradient = weight_gradient = bias_gradient = None
    # A transposed convolution is a plain one that runs backwards, from its result to its input.
    if x_is_wanted:
        x_gradient = (convolve if transposed else convolve_transposed)(
            b, gradient, weight, None, b.shape, window, groups
        )
    if weight_is_wanted:
        source, result = (gradient, x) if transposed else (x, gradient)
        weight_gradient = _filters_gradient(b, source, result, shape_of(weight), window, groups)
    if bias_is_wanted:
        bias_gradient = reduce_first_dim(tt.SumOp, b, to_pixels(b, gradient, rank_of(x) - 2))
    return [x_gradient, weight_gradient, bias_gradient]


def _filters_gradient(b: Lowering, image: Value, gradient: Value, shape: Shape, window: Window, groups: int) -> Value:
    """A product of the windows with the result's gradient. It comes out as the matrix in which filters are stored."""
    if groups == 1 and (windows := few_channels_unfolded(b, image, shape[2:], shape_of(gradient), window)):
        taps = matmul(b, b.permute(b.reshape(windows, shape_of(windows)[2:]), (1, 0)), to_rows(b, gradient))
    else:
        taps = BandedConvolution(b, shape_of(image), shape, shape_of(gradient), window, groups).weight_gradient(
            image, gradient
        )
    return from_taps(b, taps, shape)


def _band_to_maxima(b: Lowering, gradient: Value, indices: Value, band: Band) -> Value:
    """Give each window's gradient to the tap whose position is in `indices`, and sum the taps of each pixel."""
    shape, dims = band.image_shape(b.shape), len(band.axes)
    gradient, indices = (to_pixels(b, band.of_result(b, x), dims) for x in (gradient, indices))
    if band.first_position:
        indices = b(tt.SubtractOp, indices, band.first_position)
    windows = windows_over(b, shape, band.axes)
    table, _ = windows.sources()  # A tap outside the image may match, but no pixel reads it.
    area = windows.pixels // windows.batch
    positions = (table % area).upload((*table.shape, 1), tt.DType.I32)
    taps = b(tt.WhereOp, b(tt.EqOp, b.with_rank(indices, 3), positions), b.with_rank(gradient, 3), 0.0)
    return from_pixels(b, windows.fold(taps), shape, dims)


def _to_maxima(b: Lowering, gradient: Value, indices: Value, axes: Sequence[Axis]) -> Value:
    bands = bands_of_pixels(b.shape, shape_of(gradient), axes)
    return b.concat([_band_to_maxima(b, gradient, indices, band) for band in bands], bands[0].dim)


def _to_first_maxima(b: Lowering, gradient: Value, x: Value, axes: Sequence[Axis], ceil_mode: bool) -> Value:
    """Give each window's gradient to the first tap that holds its maximum, with no indices.

    Each such tap claims four times as much as the next would, and so only the first has over half of their sum.
    """
    dims, windows = len(axes), windows_over(b, b.shape, axes)
    taps = taps_for_maxima(b, windows, to_pixels(b, x, dims))
    if b.dtype == tt.DType.BF16 and has_pooling_kernel(axes):
        best = to_pixels(b, maxima_by_kernel(b, x, axes, ceil_mode), dims)
    else:
        best = reduce_first_dim(tt.MaxOp, b, taps)
    exponents = Table.arange(b, windows.taps, 0, 2) * -1
    amounts = b.once("pow.Scalar", exponents.shape, "f32", 4.0, exponents.value)
    if windows.overhangs:
        _, inside = windows.sources()
        amounts = b.once("mul.Tensor", inside.shape, "f32", amounts, inside.value)
    claims = b(tt.WhereOp, b(tt.LtOp, taps, best), 0.0, b(tt.FromTorchOp, amounts, (*shape_of(amounts), 1), b.dtype))
    is_first = b(tt.GtOp, claims, b(tt.MultiplyOp, reduce_first_dim(tt.SumOp, b, claims), 0.5))
    shares = b(tt.WhereOp, is_first, b.with_rank(to_pixels(b, gradient, dims), 3), 0.0)
    return from_pixels(b, windows.fold(shares), b.shape, dims)


def max_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value, *arguments: Any) -> Value:
    *window, ceil_mode, indices = arguments
    axes = sliding(b.shape[-dims:], shape_of(gradient)[-dims:], *window)
    is_small = math.prod(axis.taps for axis in axes) <= _MOST_CLAIMS
    is_one_band = len(bands_of_windows(b.shape, shape_of(gradient), axes, element=2)) == 1
    if aten.OWN_INDICES in b.source.attributes and is_small and is_one_band and not may_miss_the_image(axes):
        return _to_first_maxima(b, gradient, x, axes, ceil_mode)
    return _to_maxima(b, gradient, indices, axes)


def adaptive_max_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value, indices: Value) -> Value:
    return _to_maxima(b, gradient, indices, adaptive(b.shape[-dims:], shape_of(gradient)[-dims:]))


def _spread(b: Lowering, gradient: Value, axes: Sequence[Axis], *options: Any) -> Value:
    """Share each window's gradient equally among its pixels. `options` are those of `averaged`."""
    shares, dims, parts = averaged(b, gradient, axes, *options), len(axes), []
    bands = bands_of_pixels(b.shape, shape_of(gradient), axes)
    for band in bands:
        shape, pixels = band.image_shape(b.shape), to_pixels(b, band.of_result(b, shares), dims)
        parts.append(from_pixels(b, windows_over(b, shape, band.axes).fold(b.with_rank(pixels, 3)), shape, dims))
    return b.concat(parts, bands[0].dim)


def avg_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value, *arguments: Any) -> Value:
    kernel, stride, padding, _ceil_mode, *options = arguments
    axes = sliding(b.shape[-dims:], shape_of(gradient)[-dims:], kernel, stride, padding, dilation=[1])
    return _spread(b, gradient, axes, *options)


def adaptive_avg_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value) -> Value:
    return _spread(b, gradient, adaptive(b.shape[-dims:], shape_of(gradient)[-dims:]))


for _dims in (2, 3):
    lowers(f"max_pool{_dims}d_with_indices_backward")(partial(max_pool_backward, _dims))
    lowers(f"adaptive_max_pool{_dims}d_backward")(partial(adaptive_max_pool_backward, _dims))
    lowers(f"avg_pool{_dims}d_backward")(partial(avg_pool_backward, _dims))
    lowers(f"_adaptive_avg_pool{_dims}d_backward")(partial(adaptive_avg_pool_backward, _dims))
