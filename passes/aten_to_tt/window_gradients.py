"""The gradients of convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.pooling import adaptive, averaged, windows_over
from ttc.passes.aten_to_tt.window_products import Convolution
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
    conv = Convolution(b, shape_of(source), shape_of(weight), shape_of(result), (stride, padding, dilation), groups)
    x_is_wanted, weight_is_wanted, bias_is_wanted = (bool(value.uses) for value in b.source.results)
    x_gradient = weight_gradient = bias_gradient = None
    if x_is_wanted:
        x_gradient = conv.forward(gradient, weight) if transposed else conv.transposed(gradient, weight)
    if weight_is_wanted:
        weight_gradient = conv.weight_gradient(source, result)
    if bias_is_wanted:
        bias_gradient = reduce_first_dim(tt.SumOp, b, to_pixels(b, gradient, rank_of(x) - 2))
    return [x_gradient, weight_gradient, bias_gradient]


def _to_maxima(b: Lowering, gradient: Value, indices: Value, axes: Sequence[Axis]) -> Value:
    """Give each window's gradient to the tap whose position is in `indices`, and sum the taps of each pixel."""
    dims, windows = len(axes), windows_over(b, b.shape, axes)
    table, inside = windows.sources()
    area = windows.pixels // windows.batch
    positions = (table % area).where(inside, -1).upload((*table.shape, 1), tt.DType.I32)
    chosen = b(tt.EqOp, b.with_rank(to_pixels(b, indices, dims), 3), positions)
    taps = b(tt.WhereOp, chosen, b.with_rank(to_pixels(b, gradient, dims), 3), 0.0)
    return from_pixels(b, windows.fold(taps), b.shape, dims)


def max_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value, *arguments: Any) -> Value:
    *window, _ceil_mode, indices = arguments
    return _to_maxima(b, gradient, indices, sliding(b.shape[-dims:], shape_of(gradient)[-dims:], *window))


def adaptive_max_pool_backward(dims: int, b: Lowering, gradient: Value, x: Value, indices: Value) -> Value:
    return _to_maxima(b, gradient, indices, adaptive(b.shape[-dims:], shape_of(gradient)[-dims:]))


def _spread(b: Lowering, gradient: Value, axes: Sequence[Axis], *options: Any) -> Value:
    """Share each window's gradient equally among its pixels. `options` are those of `averaged`."""
    windows = windows_over(b, b.shape, axes)
    shares = averaged(windows, to_pixels(b, gradient, len(axes)), *options)
    return from_pixels(b, windows.fold(b.with_rank(shares, 3)), b.shape, len(axes))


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
