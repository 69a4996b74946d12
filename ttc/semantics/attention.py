"""Attention, and the ops on its heads."""

from __future__ import annotations

import math

import torch

from ttc.semantics.api import models
from ttc.semantics.products import left_factor
from ttc.semantics.tensor import (
    ALL_FLOATS,
    BF8,
    BF16,
    BY_HEADS,
    FLOATS,
    TILE_SIZE,
    Config,
    Tensor,
    check,
    check_precise,
    computed,
    matrix_input,
    require,
)


@models("transformer.scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    attn_mask: Tensor | None = None,
    attention_sink: Tensor | None = None,
    is_causal: bool = True,
    scale: float | None = None,
    program_config: Config | None = None,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    """The kernel works on whole tiles of keys, and adds to their scores the mask divided by the scale."""
    for operand in filter(None, (query, key, value, attn_mask, attention_sink)):
        check(operand, (BF16, BF8))
        require(len(operand.shape) == 4, "the tensors must have four dimensions")
    require(program_config and not program_config.fields.get("exp_approx_mode", True), "needs the exact exponential")
    require(query.shape[-1] % TILE_SIZE == 0, "the head size must fill whole tiles")
    require(not is_causal or (attn_mask is None and query.shape[2] == key.shape[2]), "cannot be causal")
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    keys, values = (x.padded(-2).repeat_interleave(query.shape[1] // key.shape[1], 1) for x in (key, value))
    if attn_mask is not None:
        mask = attn_mask.padded(-1) / scale
    else:
        columns, rows = torch.arange(keys.shape[2]), torch.arange(query.shape[2])[:, None]
        visible = columns <= rows if is_causal else columns < key.shape[2]
        mask = torch.where(visible, 0, -math.inf)
    scores = (left_factor(query, compute_kernel_config) @ keys.mT + mask) * scale
    if attention_sink is not None:
        scores = torch.cat([scores, attention_sink.values.expand(*scores.shape[:-1], 1) * scale], -1)
        values = torch.nn.functional.pad(values, (0, 0, 0, 1))
    hidden = (scores == -math.inf).all(-1, keepdim=True)  # Such a row attends to everything, padding included.
    weights = Tensor(scores.masked_fill(hidden, 0).softmax(-1).bfloat16(), BF16, query.layout)
    return computed(left_factor(weights, compute_kernel_config) @ values, query.dtype)


@models("experimental.nlp_create_qkv_heads")
def to_heads(x: Tensor, *, num_heads: int, num_kv_heads: int, transpose_k_heads: bool) -> tuple[Tensor, ...]:
    check(x, ALL_FLOATS)
    require(num_kv_heads == 0 and not transpose_k_heads, "only a query by itself is modelled")
    fits = len(x.shape) == 4 and x.shape[1] == 1 and x.shape[3] % (num_heads * TILE_SIZE) == 0
    require(fits, "needs rows of heads that fill whole tiles")
    heads = x.data[:, 0].unflatten(2, (num_heads, -1)).transpose(1, 2)
    query, key, value = (x.moved(part.contiguous()) for part in heads.split([num_heads, 0, 0], 1))
    query.buffer.padding = x.buffer.padding  # It copies whole tiles.
    return query, key, value


@models("transformer.split_query_key_value_and_split_heads")
def split_heads(
    x: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_key: bool = True,
    memory_config: object = None,
) -> tuple[Tensor, ...]:
    """The kernel for shards expects each head's query, key and value side by side."""
    check(x, ALL_FLOATS)
    kv_heads = num_kv_heads or num_heads
    counts = [num_heads, kv_heads, kv_heads]
    require(len(x.shape) == 3 and x.shape[2] % (sum(counts) * TILE_SIZE) == 0, "the head size must fill whole tiles")
    query, key, value = x.data.unflatten(2, (sum(counts), -1)).transpose(1, 2).split(counts, 1)
    if memory_config == BY_HEADS:
        query, key, value = x.data.unflatten(2, (num_heads, 3, -1)).transpose(1, 2).unbind(3)
    if transpose_key:  # Other elements then share an exponent.
        key = computed(key.mT, BF8).data if x.dtype == BF8 else key.mT
    parts = tuple(x.moved(part.contiguous()) for part in (query, key, value))
    for part in parts:  # It copies whole tiles.
        part.buffer.padding = x.buffer.padding
    return parts


@models("experimental.rotary_embedding_hf")
def rotary(
    x: Tensor, cos: Tensor, sin: Tensor, *, is_decode_mode: bool = False, compute_kernel_config: Config | None = None
) -> Tensor:
    """`x * cos + rotate_half(x) * sin`, where each of the two products is rounded."""
    for operand in (x, cos, sin):
        check(operand, FLOATS)
    check_precise(compute_kernel_config)
    table = (1, x.shape[1], 1, x.shape[-1]) if is_decode_mode else (1, 1, *x.shape[2:])
    require(len(x.shape) == 4 and cos.shape == sin.shape == table, "all heads must share cos and sin")
    first, second = matrix_input(x).chunk(2, -1)
    straight = computed(matrix_input(x) * matrix_input(cos), x.dtype)
    rotated = computed(torch.cat([-second, first], -1) * matrix_input(sin), x.dtype)
    return computed(straight.values + rotated.values, x.dtype)


@models("transformer.concatenate_heads")
def concatenate_heads(x: Tensor) -> Tensor:
    check(x, ALL_FLOATS)
    require(len(x.shape) == 4 and x.shape[3] % TILE_SIZE == 0, "the head size must fill whole tiles")
    return x.moved(x.data.transpose(1, 2).flatten(2))
