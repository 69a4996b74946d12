"""Group norm. Images stay channels last, as the convolutions around it have them, and are spread over the cores."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.analysis.footprint import SMALL
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.normalization import per_channel, statistics
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.aten_to_tt.windows import Table
from ttc.passes.rewrite.images import from_rows, to_rows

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
    images = b.reshape(to_rows(b, x), (batch, 1, pixels, channels))
    normalize = _by_kernel if _suits_kernel(b, images, groups) else _by_moments
    return from_rows(b, normalize(b, images, groups, weight, bias, float(epsilon)), b.shape)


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


def _group_means(b: Lowering, x: Value, groups: int) -> Value:
    """For each channel of a row, the mean of its group. A product is one op, but its matrix grows with the square."""
    batch, *_, channels = shape_of(x)
    if groups == channels:
        return x
    if tt.Spec((channels, channels), b.dtype).nbytes <= SMALL:
        return b(tt.MatmulOp, x, _averaging_matrix(b, channels, groups))
    grouped = b.reshape(x, (batch, 1, groups, channels // groups))
    return b.reshape(b.expand(reduce(tt.MeanOp, b, grouped, -1), shape_of(grouped)), shape_of(x))


def _by_moments(
    b: Lowering, images: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float
) -> Value:
    """Means over the pixels, and then over each group's channels."""

    def mean(x: Value) -> Value:
        return _group_means(b, reduce(tt.MeanOp, b, x, -2), groups)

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
    return [group_norm(b, x, groups, weight, bias, epsilon, False), *statistics(b, x, batch * groups, epsilon)]
