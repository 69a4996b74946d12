"""The gradients of convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.aten_to_tt.bands import Band, BandedConvolution, bands_of_pixels
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.pooling import adaptive, averaged, windows_over
from ttc.passes.aten_to_tt.windows import Axis, Sizes, from_pixels, reduce_first_dim, sliding, to_pixels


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
    # A transposed convolution is a plain one that runs backwards, from its result to its input.
    source, result = (gradient, x) if transposed else (x, gradient)
    window = stride, padding, dilation
    conv = BandedConvolution(b, shape_of(source), shape_of(weight), shape_of(result), window, groups)
    x_is_wanted, weight_is_wanted, bias_is_wanted = (bool(value.uses) for value in b.source.results)
    x_gradient = weight_gradient = bias_gradient = None
    if x_is_wanted:
        x_gradient = conv.forward(gradient, weight) if transposed else conv.transposed(gradient, weight)
    if weight_is_wanted:
        weight_gradient = conv.weight_gradient(source, result)
    if bias_is_wanted:
        bias_gradient = reduce_first_dim(tt.SumOp, b, to_pixels(b, gradient, rank_of(x) - 2))
    return [x_gradient, weight_gradient, bias_gradient]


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


def max_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value, *arguments: Any) -> Value:
    *window, _ceil_mode, indices = arguments
    return _to_maxima(b, gradient, indices, sliding(b.shape[-dims:], shape_of(gradient)[-dims:], *window))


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
