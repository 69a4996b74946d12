"""The ops of ttc/capture/training_ops.py: dropout, attention's weights, cross entropy and layer norm's gradient."""

from __future__ import annotations

import math

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import NUMBER_TYPES, dtype_of, shape_of
from ttc.passes.aten_to_tt.attention import additive, causal_mask
from ttc.passes.aten_to_tt.loss import nll_loss
from ttc.passes.aten_to_tt.lowering import Lowering, Value, before_views, lowers_library_op
from ttc.passes.aten_to_tt.reduction import reduce


def _cut_to_bfloat16(number: float) -> float:
    fraction, exponent = math.frexp(number)
    return math.ldexp(math.floor(fraction * 2**8), exponent - 8)


@lowers_library_op("ttc.dropout_noise.default")
def dropout_noise(b: Lowering, like: Value, p: float) -> Value:
    """ttnn's own dropout gives every core the same mask."""
    seed = b.add(aten.SeedOp.call({}, [NUMBER_TYPES[int]])).result
    return b(tt.RandOp, b.shape, seed=seed, low=-p, high=1 - p, dtype=tt.DType.BF16)


@lowers_library_op("ttc.drop.default")
def drop(b: Lowering, x: Value, noise: Value, scale: float) -> Value:
    if b.dtype == tt.DType.BF16:
        return b(tt.DropOp, x, noise, scale=scale)
    kept = b(tt.MultiplyOp, x, noise, input_tensor_b_activations=["gez"], result_dtype=b.dtype)
    return b(tt.MultiplyOp, kept, scale)


@lowers_library_op("ttc.attention_weights.default")
def attention_weights(
    b: Lowering, query: Value, key: Value, mask: Value | None, is_causal: bool, scale: float = 1.0
) -> Value:
    """The sum with a mask can take in the scale. Without a mask, the query is less to scale than the scores."""
    wide, keys = b.widest_float, b.move_dim(key, -1, -2)
    if mask is None and not is_causal:
        scaled = query if scale == 1 else b(tt.MultiplyOp, query, float(scale))
        return b(tt.SoftmaxOp, b(tt.MatmulOp, scaled, keys, result_dtype=wide), -1)
    scores = b(tt.MatmulOp, query, keys, result_dtype=wide)

    def softmax(added: Value) -> Value:
        masked = b(tt.AddOp, scores, added, input_tensor_a_activations=[] if scale == 1 else [f"times {float(scale)}"])
        return b(tt.SoftmaxOp, masked, -1)

    if mask is None:
        return softmax(b.cast(causal_mask(b, b.shape[-2:]), wide))
    mask = b.cast(additive(b, b.with_rank(mask, 2), is_boolean=dtype_of(b.source.operands[2]) == "i1"), wide)
    sees_a_key = b(tt.GtOp, reduce(tt.MaxOp, b, mask, -1), tt.SINK)
    return b(tt.MultiplyOp, softmax(mask), sees_a_key)


@lowers_library_op("ttc.cross_entropy_terms.default")
def cross_entropy_terms(b: Lowering, x: Value, target: Value, ignored: int) -> list[Value]:
    """Logits that the model has widened are read as they were."""
    cast = producer(before_views(x, (tt.ReshapeOp,)), tt.TypecastOp)
    if cast and dtype_of(cast.input) == tt.DType.BF16:
        x = b.reshape(cast.input, shape_of(x))
    peak = reduce(tt.MaxOp, b, x, -1)
    exponentials = b(tt.SubtractOp, x, peak, activations=["exp"], result_dtype=b.dtype)
    negated = b.reshape(nll_loss(b, x, target, None, 0, ignored), shape_of(peak))
    return [exponentials, b(tt.AddOp, b.promote(peak), b.promote(negated))]


def _projected(b: Lowering, gradient: Value, normed: Value, weight: Value | None) -> Value:
    """What ttnn's kernel computes: `gradient * weight`, without its parts along the ones and along `normed`."""
    scaled, normed = b.cast(gradient, b.widest_float), b.cast(normed, b.widest_float)
    if weight is not None:
        scaled = b(tt.MultiplyOp, scaled, weight)
    along = b(tt.MultiplyOp, normed, reduce(tt.MeanOp, b, b(tt.MultiplyOp, scaled, normed), -1))
    return b(tt.SubtractOp, b(tt.SubtractOp, scaled, reduce(tt.MeanOp, b, scaled, -1)), along)


@lowers_library_op("ttc.layer_norm_gradient.default")
def layer_norm_gradient(b: Lowering, gradient: Value, x: Value, weight: Value | None, epsilon: float) -> Value:
    """ttnn's kernel wants each row's statistics in bfloat16, so it gets rows that are normalised already.

    It cuts the width and its reciprocal to bfloat16. The width has to fit, and the other error is made up for.
    """
    *batch, rows, width = (1, 1, *b.shape)
    normed = b(tt.LayerNormOp, x, epsilon=float(epsilon))
    rstd = b(tt.RsqrtOp, b(tt.AddOp, b.cast(b(tt.VarOp, x, -1), b.widest_float), float(epsilon)))
    if _cut_to_bfloat16(width) != width or not b.has_kernel(tt.LayerNormGradientOp):
        return b(tt.MultiplyOp, _projected(b, gradient, normed, weight), rstd)
    leading = (math.prod(batch), rows)
    operands = (b.reshape(value, (*leading, width)) for value in (gradient, normed))
    statistics = (b.full(leading, value, tt.DType.BF16) for value in (0, 1))
    gamma = None if weight is None else b.with_rank(weight, 2)
    projected = b.reshape(b(tt.LayerNormGradientOp, *operands, *statistics, gamma=gamma), b.shape)
    if (share := width * _cut_to_bfloat16(1 / width)) != 1:
        rstd = b(tt.MultiplyOp, rstd, 1 / share)
    return b(tt.MultiplyOp, projected, rstd, result_dtype=b.dtype)
