"""Decompositions of the fused CPU ops that `torch.nn`'s attention and encoder layers use in inference."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ttc.capture.decompositions.table import decomposes

_KEY_PADDING_MASK = 1


@decomposes("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Whatever the mask's dtype, it hides a key wherever it is not zero."""
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*operands).unflatten(-1, (heads, -1)).transpose(1, 2) for operands in projections)
    if mask is not None and mask_type == _KEY_PADDING_MASK:
        mask = mask[:, None, None]
    keep = None if mask is None else mask == 0
    result = F.linear(F.scaled_dot_product_attention(q, k, v, keep).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, query.new_empty(0)
    scores = q @ k.mT * (width // heads) ** -0.5
    if keep is not None:
        scores = torch.where(keep, scores, -math.inf)
    weights = scores.softmax(-1)
    return result, weights.mean(1) if average_weights else weights


@decomposes("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    norm1_weight: Tensor,
    norm1_bias: Tensor,
    norm2_weight: Tensor,
    norm2_bias: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        weights = qkv_weight, qkv_bias, out_weight, out_bias
        return multi_head_attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = F.linear(x, up_weight, up_bias)
        return F.linear(F.gelu(hidden) if use_gelu else hidden.relu(), down_weight, down_bias)

    for block, weight, bias in ((attend, norm1_weight, norm1_bias), (feed_forward, norm2_weight, norm2_bias)):
        if norm_first:
            x = x + block(F.layer_norm(x, (width,), weight, bias, epsilon))
        else:
            x = F.layer_norm(x + block(x), (width,), weight, bias, epsilon)
    return x
