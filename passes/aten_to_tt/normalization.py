"""Layer, RMS and batch norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.rewrite.images import from_rows, to_rows

_FLOAT32_EPSILON = 2.0**-23  # PyTorch's default for RMS norm, also of half-precision tensors.


def _norm(kind: type[tt.TtOp], b: Lowering, x: Value, dims: int, epsilon: float, **affine: Value | None) -> Value:
    """ttnn normalises over one dimension, so the last `dims` are merged."""
    width = math.prod(shape_of(x)[-dims:])
    rows = {name: b.reshape(b.promote(value), (width,)) for name, value in affine.items() if value is not None}
    return b(kind, b.reshape(x, (*shape_of(x)[:-dims], width)), epsilon=float(epsilon), **rows)


def per_channel(b: Lowering, x: Value, scale: Value | None, shift: Value | None) -> Value:
    """`x * scale + shift`, where those hold one number for each channel, which is dimension 1 of `x`."""
    if scale is None and shift is None:
        return x
    if rank_of(x) > 3:  # Channels first, each of those numbers would take a tile.
        return from_rows(b, _scale_and_shift(b, to_rows(b, x), scale, shift), shape_of(x))
    return _scale_and_shift(b, x, scale, shift)


def _scale_and_shift(b: Lowering, x: Value, scale: Value | None, shift: Value | None) -> Value:
    """Like `per_channel`, for [batch, channels], signals of [batch, channels, length], or the rows of images."""
    shape = {2: (shape_of(x)[1],), 3: (shape_of(x)[1], 1), 4: (1, 1, 1, shape_of(x)[-1])}[rank_of(x)]
    for kind, value in ((tt.MultiplyOp, scale), (tt.AddOp, shift)):
        if value is not None:
            x = b(kind, x, b.reshape(b.cast(value, dtype_of(x)), shape))
    return x


@lowers("layer_norm")
def layer_norm(
    b: Lowering, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float, _: bool
) -> Value:
    return _norm(tt.LayerNormOp, b, x, len(shape), epsilon, weight=weight, bias=bias)


@lowers("rms_norm")
def rms_norm(b: Lowering, x: Value, shape: Sequence[int], weight: Value | None, epsilon: float | None) -> Value:
    return _norm(tt.RmsNormOp, b, x, len(shape), _FLOAT32_EPSILON if epsilon is None else epsilon, weight=weight)


class _Moments(NamedTuple):
    centred: Value  # x - mean
    mean: Value
    var: Value
    rstd: Value  # 1 / sqrt(var + epsilon)


def _moments(b: Lowering, x: Value, dims: Sequence[int], epsilon: float) -> _Moments:
    mean = reduce(tt.MeanOp, b, x, dims)
    centred = b(tt.SubtractOp, x, mean)
    var = reduce(tt.MeanOp, b, b(tt.MultiplyOp, centred, centred), dims)
    return _Moments(centred, mean, var, rstd=b(tt.RsqrtOp, b(tt.AddOp, var, float(epsilon))))


def statistics(b: Lowering, x: Value, rows: int, epsilon: float) -> list[Value]:
    """View `x` as so many rows, and give each row's mean and rstd, which ttnn's norm kernels keep to themselves."""
    shape = shape_of(x)
    width = math.prod(shape) // rows
    # Where a row is made of whole dimensions, those before them stay as they are.
    leading = [shape[:dim] for dim in range(len(shape) + 1) if math.prod(shape[dim:]) == width]
    x = b.reshape(x, (*leading[0], width) if leading else (rows, width))
    moments = _moments(b, b.cast(x, b.widest_float), [-1], epsilon)
    return [moments.mean, moments.rstd]


@lowers("native_layer_norm")
def layer_norm_with_statistics(
    b: Lowering, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    rows = math.prod(b.shape) // math.prod(shape)
    return [layer_norm(b, x, shape, weight, bias, epsilon, False), *statistics(b, x, rows, epsilon)]


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    b: Lowering, x: Value, weight: Value | None, bias: Value | None, mean: Value, var: Value, _: float, epsilon: float
) -> list[Value | None]:
    """With fixed statistics, batch norm is a scale and a shift, which later passes can fold into a convolution."""
    wide = b.widest_float
    scale = b(tt.RsqrtOp, b(tt.AddOp, b.cast(var, wide), float(epsilon)))
    if weight is not None:
        scale = b(tt.MultiplyOp, scale, b.cast(weight, wide))
    offset = b(tt.MultiplyOp, b.cast(mean, wide), scale)
    shift = b(tt.MultiplyOp, offset, -1.0) if bias is None else b(tt.SubtractOp, b.cast(bias, wide), offset)
    return [per_channel(b, x, scale, shift), None, None]
