"""Caches that are updated in place, and attention for one new token of each sequence."""

from __future__ import annotations

import math

import torch

from ttc.semantics.api import models
from ttc.semantics.products import left_factor
from ttc.semantics.tensor import (
    ALL_FLOATS,
    BF8,
    BF16,
    F32,
    FLOATS,
    I32,
    ROW_MAJOR,
    TILE_SIZE,
    Config,
    Tensor,
    check,
    computed,
    require,
    unpacked,
)


def _positions(x: Tensor, size: int) -> torch.Tensor:
    check(x, (I32,), ROW_MAJOR)
    require(((x.values >= 0) & (x.values < size)).all(), f"an index is out of range for a size of {size}")
    return x.values


@models("experimental.paged_update_cache", in_place=True)
def update_rows(
    cache: Tensor, rows: Tensor, *, update_idxs_tensor: Tensor, compute_kernel_config: Config | None = None
) -> Tensor:
    """It unpacks the row of tiles around each position, and packs it again."""
    check(cache, ALL_FLOATS)
    check(rows, FLOATS)
    batch, heads, length, size = cache.shape
    require(rows.shape == (1, batch, heads, size) and heads <= TILE_SIZE, "needs a row for each of at most 32 heads")
    is_wide = compute_kernel_config and compute_kernel_config.fields.get("fp32_dest_acc_en")
    require(cache.dtype != F32 or is_wide, "a float32 cache needs float32 registers")
    data, new = cache.data.clone(), computed(rows.values, cache.dtype).data[0]
    for sequence, position in enumerate(_positions(update_idxs_tensor, length).tolist()):
        first = position - position % TILE_SIZE
        tiles = data[sequence, :, first : first + TILE_SIZE]
        tiles.copy_(unpacked(cache.moved(tiles)))
        data[sequence, :, position] = new[sequence]
    return cache.moved(data)


@models("experimental.paged_fill_cache", in_place=True)
def update_blocks(cache: Tensor, blocks: Tensor, table: Tensor, *, batch_idx_tensor: Tensor) -> Tensor:
    """It copies tiles as they are. Of two blocks for one place, either may stay."""
    check(cache, ALL_FLOATS)
    check(blocks, (cache.dtype,))
    require(blocks.shape[1:] == cache.shape[1:] and table.shape[1:] == (1,), "only whole blocks are modelled")
    places = _positions(table, cache.shape[0])[_positions(batch_idx_tensor, table.shape[0]), 0]
    wide = torch.promote_types(cache.data.dtype, blocks.data.dtype)  # Either may hold undefined elements.
    return cache.moved(cache.data.to(wide).index_copy(0, places, blocks.data.to(wide)))


@models("experimental.nlp_create_qkv_heads_decode")
def decode_heads(x: Tensor, *, num_heads: int, num_kv_heads: int) -> tuple[Tensor, ...]:
    check(x, (BF16,))
    counts = [num_heads, num_kv_heads, num_kv_heads]
    require(x.shape[:2] == (1, 1) and x.shape[2] <= TILE_SIZE, "needs at most 32 rows")
    require(x.shape[3] % (sum(counts) * TILE_SIZE) == 0, "the head size must fill whole tiles")
    return tuple(x.moved(part.contiguous()) for part in x.data[0].unflatten(2, (sum(counts), -1)).split(counts, 2))


@models("transformer.scaled_dot_product_attention_decode")
def decode_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    attention_sink: Tensor | None = None,
    cur_pos_tensor: Tensor | None = None,
    scale: float,
    program_config: Config,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    """It reads whole chunks of keys, and adds the mask, or -inf after the position, before it scales the scores."""
    for operand in filter(None, (query, key, value, attn_mask, attention_sink)):
        check(operand, (BF16, BF8))
    (_, batch, heads, _), chunk = query.shape, program_config.fields["k_chunk_size"]
    is_exact = not program_config.fields.get("exp_approx_mode", True) and (heads > 16 or not is_causal)
    require(is_exact, "needs the exact exponential, which a position allows only with more than 16 heads")
    keys, values = key.padded(-2), value.padded(-2)
    columns = torch.arange(keys.shape[2])
    require(len(columns) % chunk == 0, "the chunk must divide the keys")
    if is_causal:
        require(cur_pos_tensor and attn_mask is None, "causal attention takes a position, and no mask")
        assert cur_pos_tensor
        last = _positions(cur_pos_tensor, key.shape[2]).reshape(batch, 1, 1, 1)
        mask, is_read = torch.where(columns <= last, 0, -math.inf), (columns // chunk <= last // chunk).mT
        keys, values = keys.where(is_read, 0), values.where(is_read, 0)
    else:
        mask = torch.tensor(0) if attn_mask is None else attn_mask.padded(-1)
    groups = (batch, key.shape[1], heads // key.shape[1], -1)
    scores = (left_factor(query, compute_kernel_config).reshape(groups) @ keys.mT).reshape(batch, 1, heads, -1) + mask
    if attention_sink is not None:
        scores = torch.cat([scores, attention_sink.values[:, :1].expand(batch, 1, heads, 1)], -1)
        values = torch.nn.functional.pad(values, (0, 0, 0, 1))
    weights = Tensor((scores * scale).softmax(-1).bfloat16(), BF16, query.layout)
    attended = left_factor(weights, compute_kernel_config).reshape(groups) @ values
    return computed(attended.reshape(query.shape), query.dtype)
