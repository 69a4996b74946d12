"""Layer, RMS, group and batch norm."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers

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
