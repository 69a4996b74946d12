"""Scaled dot-product attention."""

from __future__ import annotations

import math

from ttc.dialects import aten, tt
from ttc.dialects.tensors import Shape, dtype_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.rewrite.builder import torch_dtype


def causal_mask(b: Lowering, shape: Shape) -> Value:
    hidden = b.once("full", shape, "bf16", shape, -math.inf, dtype=torch_dtype("bf16"))
    return b(tt.FromTorchOp, b.once("triu", shape, "bf16", hidden, 1), shape, tt.DType.BF16)


def _scale(query: Value, given: float | None) -> float:
    return shape_of(query)[-1] ** -0.5 if given is None else float(given)


def additive(b: Lowering, mask: Value, *, is_boolean: bool) -> Value:
    """The mask as finite numbers to add to the scores."""
    if is_boolean:
        return b(tt.WhereOp, mask, 0.0, tt.HIDDEN)
    return b(tt.WhereOp, b(tt.EqOp, mask, -math.inf), tt.HIDDEN, b(tt.MaximumOp, mask, tt.LOWEST_MASK))


@lowers("scaled_dot_product_attention")
def attention(
    b: Lowering,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    if dropout > 0:
        raise Unsupported("ttnn's attention has no dropout")
    if is_causal and mask is not None:
        raise Unsupported("ttnn's attention is either causal or masked")
    scale = _scale(query, scale)
    if not tt.SCALES[0] <= scale <= tt.SCALES[1]:
        raise Unsupported("ttnn's attention needs a scale between 2**-12 and 2**12")
    query, key, value = (b.with_rank(x, 3) for x in (query, key, value))
    *batch, heads, queries, value_size = (1,) * (3 - len(b.shape)) + b.shape
    keys, head_size = shape_of(key)[-2], max(shape_of(key)[-1], value_size)
    key_heads = math.lcm(shape_of(key)[-3], shape_of(value)[-3])
    if not {shape_of(key)[-3], shape_of(value)[-3]} <= {1, key_heads}:
        raise Unsupported("ttnn's attention needs as many value heads as key heads")

    def aligned(x: Value, head_count: int) -> Value:
        """ttnn broadcasts no batch, and needs one head size for the queries, keys and values."""
        *_, length, width = shape_of(x)
        x = b.expand(x, (*batch, head_count, length, width))
        return x if width == head_size else b(tt.PadOp, x, [(0, head_size - width)])

    sees_a_key = sink = None
    if mask is not None:
        mask = additive(b, b.with_rank(mask, 2), is_boolean=dtype_of(b.source.argument("attn_mask")) == "i1")
        sink = b.full((1, heads, 1, 1), tt.SINK, tt.DType.BF16)
        if aten.SPELLED_OUT in b.source.attributes:  # The model's own softmax gives NaN where no key is visible.
            sees_a_key = b(tt.GtOp, b(tt.MaxOp, mask, [-1]), tt.SINK)
        mask = b.expand(mask, (*shape_of(mask)[:-2], queries, keys))
    elif is_causal and queries != keys:  # ttnn's own causal mask is square.
        mask, is_causal = causal_mask(b, (queries, keys)), False
    operands = aligned(query, heads), aligned(key, key_heads), aligned(value, key_heads)
    attended = b(tt.AttentionOp, *operands, attn_mask=mask, attention_sink=sink, is_causal=is_causal, scale=scale)
    result = b.slice(attended, -1, 0, value_size)
    if sees_a_key is None:
        return result
    return b(tt.WhereOp, b.cast(sees_a_key, b.dtype), b.promote(result), math.nan)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention_with_logsumexp(
    b: Lowering,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    is_causal: bool,
    mask: Value | None,
    scale: float | None,
) -> list[Value | None]:
    """ttnn's kernel does not give the logsumexp of each row of scores, so the scores are computed again for it."""
    result = attention(b, query, key, value, mask, dropout, is_causal, scale, enable_gqa=True)
    if not b.source.results[1].uses or shape_of(query)[:-2] != shape_of(key)[:-2]:
        return [result, None]
    scores = b.cast(b(tt.MatmulOp, query, b.move_dim(key, -1, -2)), b.widest_float)
    scores = b(tt.MultiplyOp, scores, _scale(query, scale))
    if is_causal:
        mask = causal_mask(b, shape_of(scores)[-2:])
    if mask is not None:
        scores = b(tt.AddOp, scores, mask)
    peak = reduce(tt.MaxOp, b, scores, -1)
    exponentials = b(tt.ExpOp, b(tt.SubtractOp, scores, peak))
    log_total = b(tt.LogOp, reduce(tt.SumOp, b, exponentials, -1))
    sees_no_key = b(tt.EqOp, peak, -math.inf)
    return [result, b(tt.WhereOp, sees_no_key, 0.0, b(tt.AddOp, log_total, peak))]
