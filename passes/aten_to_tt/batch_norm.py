"""Batch norm by the batch's own statistics, and the gradients of batch norm.

ttnn.batch_norm wants the channels first, with a tile for each of their numbers. So these work on the rows of pixels.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.normalization import batch_norm
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.rewrite.images import from_rows, to_rows


def _rows(b: Lowering, x: Value, dtype: str) -> Value:
    """Images, signals or features as [1, 1, pixels, channels]. A number for each channel is one such row."""
    return b.cast(to_rows(b, x) if rank_of(x) > 2 else b.with_rank(x, 4), dtype)


def _from_rows(b: Lowering, rows: Value, shape: Shape) -> Value:
    rows = b.cast(rows, b.dtype)
    return from_rows(b, rows, shape) if len(shape) > 2 else rows


class _Normalized(NamedTuple):
    result: Value
    mean: Value
    rstd: Value  # 1 / sqrt(var + epsilon)
    var: Value


def _normalize(b: Lowering, x: Value, weight: Value | None, bias: Value | None, epsilon: float) -> _Normalized:
    """The variance is that of the centred values, so that a large mean cancels nothing."""
    wide = b.widest_float
    rows = _rows(b, x, wide)
    mean = reduce(tt.MeanOp, b, rows, -2)
    centred = b(tt.SubtractOp, rows, mean)
    var = reduce(tt.MeanOp, b, b(tt.MultiplyOp, centred, centred), -2)
    rstd = b(tt.RsqrtOp, b(tt.AddOp, var, float(epsilon)))
    scale = rstd if weight is None else b(tt.MultiplyOp, rstd, _rows(b, weight, wide))
    rows = b(tt.MultiplyOp, centred, scale) if bias is None else b.add_product(_rows(b, bias, wide), centred, scale)
    return _Normalized(_from_rows(b, rows, shape_of(x)), mean, rstd, var)


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_untracked(
    b: Lowering, x: Value, weight: Value | None, bias: Value | None, training: bool, _: float, epsilon: float
) -> list[Value]:
    norm = _normalize(b, x, weight, bias, epsilon)
    return [norm.result, norm.mean, norm.rstd]


def _updated(b: Lowering, running: Value, seen: Value, result: Value, momentum: float) -> Value:
    """A running statistic, for the aten op's `result`. Capture widens a bfloat16 one only to round it again."""
    cast = producer(running, tt.TypecastOp)
    users = [use.operation for use in result.uses]
    if cast and all(op.name == "aten._to_copy" and dtype_of(op.results[0]) == dtype_of(cast.input) for op in users):
        running = cast.input
    running, seen = b.with_rank(running, 4), b.cast(seen, dtype_of(running))
    if b.has_kernel(tt.LerpOp):
        return b(tt.LerpOp, running, seen, float(momentum))
    return b(tt.AddOp, running, b(tt.MultiplyOp, b(tt.SubtractOp, seen, running), float(momentum)))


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
    """The last two results are the new running statistics. The running variance is the unbiased one."""
    if not training:
        return [*batch_norm(b, x, weight, bias, running_mean, running_var, 0, epsilon), running_mean, running_var]

    norm, count = _normalize(b, x, weight, bias, epsilon), math.prod(b.shape) // b.shape[1]
    unbiased = b(tt.MultiplyOp, norm.var, count / (count - 1) if count > 1 else math.nan)
    updates = zip((running_mean, running_var), (norm.mean, unbiased), b.source.results[3:], strict=True)
    return [norm.result, norm.mean, norm.rstd, *(_updated(b, *update, momentum) for update in updates)]


@lowers("native_batch_norm_backward")
def batch_norm_backward(
    b: Lowering,
    gradient: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    mean: Value | None,
    rstd: Value | None,
    training: bool,
    epsilon: float,
    _: object,
) -> list[Value]:
    """The gradients of the input, the weight and the bias, computed in the dtype of the statistics if that is wider."""
    if not training:
        assert running_var is not None
        mean, rstd = running_mean, b(tt.RsqrtOp, b(tt.AddOp, b.cast(running_var, b.widest_float), float(epsilon)))
    assert mean is not None and rstd is not None
    dtype = tt.DType.F32 if tt.DType.F32 in (b.dtype, dtype_of(mean)) else b.dtype
    gradient, rstd = _rows(b, gradient, dtype), b.with_rank(rstd, 4)
    centred = b(tt.SubtractOp, _rows(b, x, dtype), _rows(b, mean, dtype))
    bias_gradient = reduce(tt.SumOp, b, gradient, -2)
    weight_gradient = b(tt.MultiplyOp, reduce(tt.SumOp, b, b(tt.MultiplyOp, gradient, centred), -2), rstd)
    scale = b.cast(rstd if weight is None else b(tt.MultiplyOp, rstd, b.with_rank(weight, 4)), dtype)
    rows = b(tt.MultiplyOp, gradient, scale)
    if training:  # Each pixel also moves the mean and the variance.
        shares = b.add_product(bias_gradient, centred, b(tt.MultiplyOp, weight_gradient, rstd))
        rows = b.add_product(rows, shares, scale, value=-1 / shape_of(rows)[-2])
    return [_from_rows(b, rows, b.shape), weight_gradient, bias_gradient]
