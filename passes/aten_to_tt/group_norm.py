"""Group norm and its gradient. Images stay channels last, as the convolutions around it have them."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.analysis.footprint import SMALL
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.normalization import per_channel
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.rewrite.images import from_rows, to_rows_by_image
from ttc.passes.rewrite.tables import Table

_FEW_TILES = 16  # For one core. With no more, it does not matter how many other cores stand idle.


@lowers("group_norm")
def group_norm(
    b: Lowering, x: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float, _: bool
) -> Value:
    batch, channels, *sizes = b.shape
    pixels = math.prod(sizes)
    if (math.prod(b.shape) <= _FEW_TILES * tt.TILE_SIZE**2 and channels < tt.TILE_SIZE) or pixels < tt.TILE_SIZE:
        # Channels last, these would be mostly tile padding. A layer norm has a short row for each group.
        rows = b.reshape(x, (batch * groups, channels // groups * pixels))
        return per_channel(b, b.reshape(b(tt.LayerNormOp, rows, epsilon=float(epsilon)), b.shape), weight, bias)
    images = to_rows_by_image(b, x)
    normalize = _by_kernel if _suits_kernel(b, images, groups) else _by_moments
    return from_rows(b, normalize(b, images, groups, weight, bias, float(epsilon)), b.shape)


def _mean_of_each_group(b: Lowering, x: Value, groups: int) -> Value:
    """From a row of channels for each image, to [batch, 1, groups, 1]."""
    batch, *_, channels = shape_of(x)
    return reduce(tt.MeanOp, b, b.reshape(x, (batch, 1, groups, channels // groups)), -1)


def _for_each_channel(b: Lowering, x: Value, channels: int) -> Value:
    """From a number for each group of each image, to a row of channels for each image."""
    batch, groups = shape_of(x)[0], math.prod(shape_of(x)[1:])
    repeated = b.expand(b.reshape(x, (batch, 1, groups, 1)), (batch, 1, groups, channels // groups))
    return b.reshape(repeated, (batch, 1, 1, channels))


def _suits_kernel(b: Lowering, images: Value, groups: int) -> bool:
    """The kernel must divide the images evenly, which for some sizes leaves it few cores."""
    spread = tt.group_norm_spread(shape_of(images), groups, b.target)
    if spread is None or dtype_of(images) != tt.DType.BF16 or not b.has_kernel(tt.GroupNormOp):
        return False
    return 4 * spread.cores >= b.target.cores or math.prod(tt.spec_of(images).tiles) <= _FEW_TILES * spread.cores


def _by_kernel(
    b: Lowering, images: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float
) -> Value:
    shape = (1, 1, shape_of(images)[-1] // tt.TILE_SIZE, tt.TILE_SIZE)
    weight, bias = (value and b.reshape(b.promote(value), shape) for value in (weight, bias))
    return b(tt.GroupNormOp, images, weight=weight, bias=bias, num_groups=groups, epsilon=epsilon)


def _averaging_matrix(b: Lowering, channels: int, groups: int) -> Value:
    """A row of channels times this has, for each channel, the mean of its group."""
    size, shape = channels // groups, (channels, channels)
    rows, columns = (Table.arange(b, channels, dim, rank=2) // size for dim in range(2))
    same_group = (rows - columns).in_range(1)
    return b(tt.FromTorchOp, b.once("div.Scalar", shape, "f32", same_group.value, size), shape, b.dtype)


def _group_mean_per_channel(b: Lowering, x: Value, groups: int) -> Value:
    """For each channel of a row, the mean of its group. A product is one op, but its matrix grows with the square."""
    channels = shape_of(x)[-1]
    if groups == channels:
        return x
    if tt.Spec((channels, channels), b.dtype).nbytes <= SMALL:
        return b(tt.MatmulOp, x, _averaging_matrix(b, channels, groups))
    return _for_each_channel(b, _mean_of_each_group(b, x, groups), channels)


def _by_moments(
    b: Lowering, images: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float
) -> Value:
    """Means over the pixels, and then over each group's channels."""

    def mean(x: Value) -> Value:
        return _group_mean_per_channel(b, reduce(tt.MeanOp, b, x, -2), groups)

    def as_row(value: Value) -> Value:
        return b.with_rank(b.promote(value), 4)

    # A mean has three digits at most, which for a large one are too few. The second takes what the first has left.
    centred = b(tt.SubtractOp, images, mean(images))
    centred = b(tt.SubtractOp, centred, mean(centred))
    scale = b(tt.RsqrtOp, b(tt.AddOp, mean(b(tt.MultiplyOp, centred, centred)), epsilon))
    scaled = b(tt.MultiplyOp, centred, b(tt.MultiplyOp, scale, as_row(weight)) if weight else scale)
    return b(tt.AddOp, scaled, as_row(bias)) if bias else scaled


@lowers("native_group_norm")
def group_norm_with_statistics(
    b: Lowering,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    epsilon: float,
) -> list[Value]:
    images = b.cast(to_rows_by_image(b, x), b.widest_float)
    mean = _mean_of_each_group(b, reduce(tt.MeanOp, b, images, -2), groups)
    centred = b(tt.SubtractOp, images, _for_each_channel(b, mean, channels))
    var = _mean_of_each_group(b, reduce(tt.MeanOp, b, b(tt.MultiplyOp, centred, centred), -2), groups)
    rstd = b(tt.RsqrtOp, b(tt.AddOp, var, float(epsilon)))
    return [group_norm(b, x, groups, weight, bias, epsilon, False), mean, rstd]


@lowers("native_group_norm_backward")
def group_norm_backward(
    b: Lowering,
    gradient: Value,
    x: Value,
    mean: Value,
    rstd: Value,
    weight: Value | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    _: object,
) -> list[Value]:
    """The gradients of the input, the weight and the bias, computed in the dtype of the statistics if that is wider."""
    dtype = tt.DType.F32 if tt.DType.F32 in (b.dtype, dtype_of(mean)) else b.dtype
    gradient, images = (b.cast(to_rows_by_image(b, each), dtype) for each in (gradient, x))
    mean, rstd = (_for_each_channel(b, each, channels) for each in (mean, rstd))
    centred = b(tt.SubtractOp, images, mean)
    bias_gradients = reduce(tt.SumOp, b, gradient, -2)  # Each image's.
    weight_gradients = b(tt.MultiplyOp, reduce(tt.SumOp, b, b(tt.MultiplyOp, gradient, centred), -2), rstd)

    def weighted(row: Value) -> Value:
        return row if weight is None else b(tt.MultiplyOp, row, b.with_rank(b.cast(weight, dtype), 4))

    def shared(row: Value) -> Value:
        return _for_each_channel(b, _mean_of_each_group(b, weighted(row), groups), channels)

    # Each pixel also moves its group's mean and variance.
    shares = b.add_product(shared(bias_gradients), centred, b(tt.MultiplyOp, shared(weight_gradients), rstd))
    images = b.add_product(b(tt.MultiplyOp, gradient, weighted(rstd)), shares, rstd, value=-1 / pixels)
    totals = (reduce(tt.SumOp, b, b.reshape(each, (batch, channels)), 0) for each in (weight_gradients, bias_gradients))
    return [from_rows(b, images, b.shape), *totals]
