"""Layer, RMS, group and batch norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce

_FLOAT32_EPSILON = 2.0**-23  # PyTorch's default for RMS norm, also of half-precision tensors.


def _norm(kind: type[tt.TtOp], b: Lowering, x: Value, dims: int, epsilon: float, **affine: Value | None) -> Value:
    """ttnn normalises over one dimension, so the last `dims` are merged."""
    width = math.prod(shape_of(x)[-dims:])
    rows = {name: b.reshape(b.promote(value), (width,)) for name, value in affine.items() if value is not None}
    return b(kind, b.reshape(x, (*shape_of(x)[:-dims], width)), epsilon=float(epsilon), **rows)


def per_channel(b: Lowering, x: Value, scale: Value | None, shift: Value | None) -> Value:
    shape = (shape_of(x)[1],) + (1,) * (rank_of(x) - 2)
    for kind, value in ((tt.MultiplyOp, scale), (tt.AddOp, shift)):
        x = x if value is None else b(kind, x, b.reshape(b.cast(value, dtype_of(x)), shape))
    return x


@lowers("layer_norm")
def layer_norm(
    b: Lowering, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float, _: bool
) -> Value:
    return _norm(tt.LayerNormOp, b, x, len(shape), epsilon, weight=weight, bias=bias)


@lowers("rms_norm")
def rms_norm(b: Lowering, x: Value, shape: Sequence[int], weight: Value | None, epsilon: float | None) -> Value:
    return _norm(tt.RmsNormOp, b, x, len(shape), _FLOAT32_EPSILON if epsilon is None else epsilon, weight=weight)


@lowers("group_norm")
def group_norm(
    b: Lowering, x: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float, _: bool
) -> Value:
    """A layer norm of each group: ttnn.group_norm has only bfloat16, and needs channels that fill whole tiles."""
    batch, *rest = b.shape
    normalized = _norm(tt.LayerNormOp, b, b.reshape(x, (batch * groups, math.prod(rest) // groups)), 1, epsilon)
    return per_channel(b, b.reshape(normalized, b.shape), weight, bias)


def _moments(b: Lowering, x: Value, dims: Sequence[int], epsilon: float) -> list[Value]:
    """`x` less its mean, the mean, the inverse deviation and the variance."""
    mean = reduce(tt.MeanOp, b, x, dims)
    centred = b(tt.SubtractOp, x, mean)
    var = reduce(tt.MeanOp, b, b(tt.MultiplyOp, centred, centred), dims)
    return [centred, mean, b(tt.RsqrtOp, b(tt.AddOp, var, float(epsilon))), var]


def _statistics(b: Lowering, x: Value, rows: int, epsilon: float) -> list[Value]:
    """The mean and the inverse deviation of `x`, taken as so many rows."""
    size = math.prod(shape_of(x)) // rows
    lead = next((dim for dim in range(rank_of(x) + 1) if math.prod(shape_of(x)[dim:]) == size), None)
    x = b.cast(b.reshape(x, (rows, size) if lead is None else (*shape_of(x)[:lead], size)), b.widest_float)
    return _moments(b, x, [-1], epsilon)[1:3]


@lowers("native_layer_norm")
def layer_norm_with_statistics(
    b: Lowering, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    rows = math.prod(b.shape) // math.prod(shape)
    return [layer_norm(b, x, shape, weight, bias, epsilon, False), *_statistics(b, x, rows, epsilon)]


@lowers("native_group_norm")
def group_norm_with_statistics(
    b: Lowering, x: Value, weight: Value | None, bias: Value | None, *sizes: Any
) -> list[Value]:
    batch, _, _, groups, epsilon = sizes
    return [group_norm(b, x, groups, weight, bias, epsilon, False), *_statistics(b, x, batch * groups, epsilon)]


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    b: Lowering, x: Value, weight: Value | None, bias: Value | None, mean: Value, var: Value, _: float, epsilon: float
) -> list[Value | None]:
    """A scale and a shift, which are computed once and can fold into a convolution."""
    wide = b.widest_float
    scale = b(tt.RsqrtOp, b(tt.AddOp, b.cast(var, wide), float(epsilon)))
    if weight is not None:
        scale = b(tt.MultiplyOp, scale, b.cast(weight, wide))
    offset = b(tt.MultiplyOp, b.cast(mean, wide), scale)
    shift = b(tt.MultiplyOp, offset, -1.0) if bias is None else b(tt.SubtractOp, b.cast(bias, wide), offset)
    return [per_channel(b, x, scale, shift), None, None]


def _by_batch(b: Lowering, x: Value, weight: Value | None, bias: Value | None, epsilon: float) -> list[Value]:
    """The result, and each channel's mean, inverse deviation and variance."""
    dims = [dim for dim in range(rank_of(x)) if dim != 1]
    centred, mean, inverse, var = _moments(b, b.cast(x, b.widest_float), dims, epsilon)
    return [per_channel(b, b(tt.MultiplyOp, centred, inverse), weight, bias), mean, inverse, var]


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_untracked(
    b: Lowering, x: Value, weight: Value | None, bias: Value | None, training: bool, _: float, epsilon: float
) -> list[Value]:
    return _by_batch(b, x, weight, bias, epsilon)[:3]


@lowers("_native_batch_norm_legit_functional")
def batch_norm_tracked(
    b: Lowering,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value,
    running_var: Value,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value | None]:
    if not training:
        return [*batch_norm(b, x, weight, bias, running_mean, running_var, 0, epsilon), running_mean, running_var]

    def updated(running: Value, seen: Value, factor: float) -> Value:
        kept = b(tt.MultiplyOp, b.cast(running, b.widest_float), 1.0 - momentum)
        return b(tt.AddOp, kept, b(tt.MultiplyOp, b.reshape(seen, shape_of(running)), float(momentum * factor)))

    result, mean, inverse, var = _by_batch(b, x, weight, bias, epsilon)
    count = math.prod(b.shape) // b.shape[1]
    unbiased = count / (count - 1) if count > 1 else math.nan
    return [result, mean, inverse, updated(running_mean, mean, 1), updated(running_var, var, unbiased)]
