"""Result types of convolution, pooling and resizing, and of their gradients."""

from __future__ import annotations

import math
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.rule import INDEX, Expected, like, result_of
from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, shape_of

_RESIZES = (
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
    *(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa"),
)


def _each(values: Shape, count: int) -> Shape:
    """A value for each of `count` spatial dimensions. One value stands for all."""
    require(len(values) in (1, count), f"{list(values)} must have one value, or one for each of {count} dimensions")
    return values * count if len(values) == 1 else values


def _count_windows(
    sizes: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool = False
) -> Shape:
    """How many windows fit along each spatial dimension."""
    counts = []
    settings = (_each(values, len(sizes)) for values in (kernel, stride, padding, dilation))
    for size, taps, step, pad, spacing in zip(sizes, *settings, strict=True):
        require(step > 0, "the stride must be positive")
        room = size + 2 * pad - (spacing * (taps - 1) + 1)
        count = room // step + 1
        # With ceil_mode, a last window that overhangs counts too, unless it starts in the padding.
        if ceil_mode and room % step and count * step < size + pad:
            count += 1
        require(count >= 0, "the kernel is larger than the padded input")
        counts.append(count)
    return tuple(counts)


@result_of("convolution")
def convolution(
    x: SSAValue,
    weight: SSAValue,
    bias: SSAValue | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
) -> Expected:
    shape, weights = shape_of(x), shape_of(weight)
    require(len(shape) == len(weights) >= 3, "the input and the weight must have the same rank, of at least 3")
    if transposed:
        inputs, outputs = weights[0], weights[1] * groups
        settings = (_each(values, len(shape) - 2) for values in (stride, padding, dilation, output_padding))
        sizes = tuple(
            (size - 1) * step - 2 * pad + spacing * (taps - 1) + 1 + extra
            for size, taps, step, pad, spacing, extra in zip(shape[2:], weights[2:], *settings, strict=True)
        )
    else:
        inputs, outputs = weights[1] * groups, weights[0]
        sizes = _count_windows(shape[2:], weights[2:], stride, padding, dilation)
    require(shape[1] == inputs, f"the weight needs an input with {inputs} channels, not {shape[1]}")
    return like(x, (shape[0], outputs if inputs else 0, *sizes))


@result_of("convolution_backward")
def convolution_backward(grad: SSAValue, x: SSAValue, weight: SSAValue, *arguments: Any) -> list[Expected | None]:
    """A gradient that the mask leaves out may have any type."""
    *_, output_mask = arguments
    shapes = shape_of(x), shape_of(weight), shape_of(grad)[1:2]
    return [like(grad, shape) if wanted else None for shape, wanted in zip(shapes, output_mask, strict=True)]


@result_of("im2col")
def im2col(x: SSAValue, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Expected:
    *batch, channels, height, width = shape_of(x)
    windows = _count_windows((height, width), kernel, stride, padding, dilation)
    return like(x, (*batch, channels * math.prod(kernel), math.prod(windows)))


@result_of("col2im")
def col2im(x: SSAValue, output_size: Shape, kernel: Shape, *_: Any) -> Expected:
    *batch, rows, _columns = shape_of(x)
    return like(x, (*batch, rows // math.prod(kernel), *output_size))


def _pooled(
    x: SSAValue, rank: int, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Expected:
    """The result of pooling the last `rank` dimensions. The stride is by default the kernel's size."""
    shape = shape_of(x)
    require(len(shape) - rank in (1, 2), f"the input must have {rank + 1} or {rank + 2} dimensions")
    sizes = _count_windows(shape[-rank:], kernel, stride or kernel, padding, dilation, ceil_mode)
    return like(x, shape[:-rank] + sizes)


def _with_indices(values: Expected) -> list[Expected]:
    return [values, Expected(values.shape, INDEX)]


@result_of("max_pool2d")
def max_pool2d(x: SSAValue, *window: Any) -> Expected:
    return _pooled(x, 2, *window)


@result_of("max_pool2d_with_indices")
def max_pool2d_with_indices(x: SSAValue, *window: Any) -> list[Expected]:
    return _with_indices(_pooled(x, 2, *window))


@result_of("max_pool3d_with_indices")
def max_pool3d_with_indices(x: SSAValue, *window: Any) -> list[Expected]:
    return _with_indices(_pooled(x, 3, *window))


@result_of("avg_pool2d")
def avg_pool2d(x: SSAValue, kernel: Shape, stride: Shape, padding: Shape, ceil_mode: bool, *_: Any) -> Expected:
    return _pooled(x, 2, kernel, stride, padding, (1,), ceil_mode)


@result_of("avg_pool3d")
def avg_pool3d(x: SSAValue, kernel: Shape, stride: Shape, padding: Shape, ceil_mode: bool, *_: Any) -> Expected:
    return _pooled(x, 3, kernel, stride, padding, (1,), ceil_mode)


@result_of("_adaptive_avg_pool2d", "_adaptive_avg_pool3d", *_RESIZES)
def resize(x: SSAValue, output_size: Shape, *_: Any) -> Expected:
    return like(x, shape_of(x)[: -len(output_size)] + output_size)


@result_of("grid_sampler_2d")
def grid_sampler_2d(x: SSAValue, grid: SSAValue, *_: Any) -> Expected:
    images, points = shape_of(x), shape_of(grid)
    require(len(images) == len(points) == 4 and points[::3] == (images[0], 2), "needs two coordinates for each point")
    return like(x, images[:2] + points[1:3])


@result_of("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(x: SSAValue, output_size: Shape) -> list[Expected]:
    return _with_indices(resize(x, output_size))


@result_of(*(f"{name}_backward" for name in _RESIZES))
def resize_backward(grad: SSAValue, output_size: Shape, input_size: Shape, *_: Any) -> Expected:
    return like(grad, input_size)


@result_of("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
@result_of("adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward")
@result_of("avg_pool2d_backward", "avg_pool3d_backward")
@result_of("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def pool_backward(grad: SSAValue, x: SSAValue, *_: Any) -> Expected:
    return like(x)
