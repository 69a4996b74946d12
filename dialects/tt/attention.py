"""Attention, and the ops around it: rotary embedding, and splitting and joining the heads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from xdsl.ir import Attribute

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, broadcast, divisors, rank_of, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import fastest_that_fit
from ttc.dialects.tt.parameters import (
    ALL_FLOATS,
    BF16_ONLY,
    FLOATS,
    operand,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.attention import attention_bytes, attention_time
from ttc.dialects.tt.timing.streams import stream_time
from ttc.dialects.tt.types import (
    TILE_SIZE,
    DType,
    Memory,
    TensorType,
    whole_tiles,
)

# PyTorch gives zeros for a query that sees no key, as in a left-padded batch. ttnn does too if it has an attention sink
# (an extra score, whose value is zero) that lies below every visible key's score and above every hidden key's.
# ttnn divides the mask by the scale (tt-metal#42891). These numbers stay finite for any scale between the `SCALES`.
LOWEST_MASK, SINK, HIDDEN = -(2.0**80), -(2.0**95), -(2.0**110)
SCALES = 2.0**-12, 2.0**12

_LONGEST_CHUNK = 16  # In tiles.
_HEADS: dict[str, Any] = {"dtypes": (DType.BF16, DType.BF8), "min_rank": 4, "max_rank": 4, "whole_tiles": True}
_ADDED: dict[str, Any] = {"dtypes": BF16_ONLY, "min_rank": 4, "max_rank": 4, "memories": (Memory.DRAM,)}


class AttentionOp(TtOp):
    """Scaled dot-product attention over [batch, heads, length, size].

        %y = tt.attention(%q, %k, %v, is_causal=true, scale=0.125) : !tt.tensor<1x12x128x64xbf16, tile, dram>

    No float32 kernel exists, and the head size must fill whole tiles (tt-metal#33434).

    The kernel reads whole tiles of keys. It hides those past the end by adding -inf to their scores, which works only
    if they are finite. Given a mask, it leaves the hiding to that mask's padding (tt-metal#54833). A row that the mask
    hides altogether comes out undefined. `attention_sink` is one more score for each head, of a key with a zero value.
    """

    name = "tt.attention"
    ttnn = "transformer.scaled_dot_product_attention"
    takes_compute_config = True

    query = operand(**_HEADS)
    key = operand(**_HEADS, padding=0.0, padded_dim=-2)
    value = operand(**_HEADS, padding=0.0, padded_dim=-2)
    attn_mask = operand("Tensor?", keyword=True, **_ADDED, padding=-math.inf)
    attention_sink = operand("Tensor?", keyword=True, **_ADDED)
    is_causal = Parameter("bool", keyword=True)
    scale = Parameter("float", keyword=True)
    chunk = Parameter("int", TILE_SIZE, keyword=True)  # How many keys a core takes at a time.
    query_chunk = Parameter("int?", None, keyword=True)  # And how many queries, if not as many.

    @property
    def inner_rank(self) -> int:
        return 3

    def result_shape(self) -> Shape:
        query, key = shape_of(self.query), shape_of(self.key)
        require(len(query) == len(key) >= 3, "query and key must have the same rank, at least 3")
        require(key == shape_of(self.value), "key and value must have one shape")
        require(query[:-3] == key[:-3] and query[-1] == key[-1], "query and key must agree in batch and head size")
        require(query[-3] % key[-3] == 0, "the key's heads must divide the query's")
        scores = (*query[:-1], key[-2])
        if self.attn_mask is not None:
            mask = shape_of(self.attn_mask)
            require(mask[-2:] == scores[-2:], "the mask must have a row for each query and a column for each key")
            require(broadcast(mask, scores) == scores, "the mask must broadcast over batch and heads")
        if self.attention_sink is not None:
            require(shape_of(self.attention_sink) == (1, query[-3], 1, 1), "the sink must have one score for each head")
        for length, chunk in zip(scores[-2:], (self.query_chunk or self.chunk, self.chunk), strict=True):
            divides = chunk > 0 and whole_tiles(length) % chunk == chunk % TILE_SIZE == 0
            require(divides, "the chunk must be whole tiles that divide both lengths")
        causal_fits = self.attn_mask is None and scores[-1] == scores[-2]
        require(causal_fits or not self.is_causal, "causal attention takes no mask, and as many keys as queries")
        return query

    def dimension_labels(self) -> Signature:
        return self.splits_except(-2, -1)

    def configs(self, target: Target) -> list[Config]:
        """The fastest chunks for each share of L1. Longer ones read the keys less often, but may leave cores idle."""
        planned = self.as_planned
        lengths = (whole_tiles(x.shape[-2]) // TILE_SIZE for x in planned.operands[:2])
        queries, keys = ([size for size in divisors(length) if size <= _LONGEST_CHUNK] for length in lengths)
        sizes = {chunks: attention_bytes(planned.operands[0], chunks) for chunks in product(queries, keys)}
        best = fastest_that_fit(sizes, lambda chunks: self._time(planned, chunks, target), target)
        configs = [
            Config({"query_chunk": chunks[0] * TILE_SIZE, "chunk": chunks[1] * TILE_SIZE}, l1_bytes=sizes[chunks])
            for chunks in best
        ]
        return [*configs, Config({"query_chunk": None, "chunk": TILE_SIZE}, shares_l1=False)]

    def _time(self, run: Run, chunks: tuple[int, int], target: Target) -> float:
        query, key, value, *others = run.operands
        tensors = (query, key, value, others[0] if self.attn_mask else None, run.results[0])
        return attention_time(*tensors, chunks, is_causal=self.is_causal, passes=run.passes, target=target)

    def time(self, run: Run, target: Target) -> float:
        keys = run.arguments["chunk"]
        return self._time(run, ((run.arguments["query_chunk"] or keys) // TILE_SIZE, keys // TILE_SIZE), target)


class RotaryOp(TtOp):
    """Rotary embedding of [batch, heads, length, size]: `input * cos + concat(-second half, first half) * sin`.

    %y = tt.rotary(%x, %cos, %sin) : !tt.tensor<1x12x128x64xbf16, tile, dram>
    """

    name = "tt.rotary"
    work = "norm"
    ttnn = "experimental.rotary_embedding_hf"
    takes_compute_config = True

    input = operand(dtypes=FLOATS)
    cos = operand(dtypes=FLOATS)
    sin = operand(dtypes=FLOATS)

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(shape) == 4, "needs an input of rank 4")
        require(shape[3] == TILE_SIZE or shape[3] % (2 * TILE_SIZE) == 0, "a head must be one tile, or pairs of them")
        require(shape_of(self.cos) == shape_of(self.sin) == (1, 1, *shape[2:]), "all heads must share cos and sin")
        return shape


class SplitHeadsOp(TtOp):
    """Split [batch, length, query + key + value] into those three, each [batch, heads, length, size].

    %q, %k, %v = tt.split_heads(%x, num_heads=4, num_kv_heads=2) : !tt.tensor<1x4x8x32xbf16, tile, dram>,
        !tt.tensor<1x2x8x32xbf16, tile, dram>, !tt.tensor<1x2x8x32xbf16, tile, dram>
    """

    name = "tt.split_heads"
    work = "heads"
    ttnn = "transformer.split_query_key_value_and_split_heads"
    copies_tiles = True
    fixed_arguments = {"transpose_key": "False"}

    input = operand(dtypes=ALL_FLOATS)
    num_heads = Parameter("int", keyword=True)
    num_kv_heads = Parameter("int", keyword=True)

    def inferred_types(self) -> Sequence[Attribute]:
        heads = (self.num_heads, self.num_kv_heads, self.num_kv_heads)
        require(rank_of(self.input) == 3 and min(heads) > 0, "needs an input of rank 3, and some heads")
        batch, length, width = shape_of(self.input)
        require(width % (sum(heads) * TILE_SIZE) == 0, "the head size must fill whole tiles")
        spec = self.result_spec()
        return [TensorType(spec._replace(shape=(batch, count, length, width // sum(heads)))) for count in heads]


class ToHeadsOp(TtOp):
    """Split [batch, 1, length, heads * size] into [batch, heads, length, size], for a query or a key by itself.

    %y = tt.to_heads(%x, num_heads=12) : !tt.tensor<1x12x128x64xbf16, tile, dram>
    """

    name = "tt.to_heads"
    work = "heads"
    ttnn = "experimental.nlp_create_qkv_heads"
    only_moves = copies_tiles = True
    fixed_arguments = {"num_kv_heads": "0", "transpose_k_heads": "False"}

    input = operand(dtypes=ALL_FLOATS)
    num_heads = Parameter("int", keyword=True)

    def result_shape(self) -> Shape:
        require(
            rank_of(self.input) == 4 and shape_of(self.input)[1] == 1, "needs an input of [batch, 1, length, width]"
        )
        batch, _, length, width = shape_of(self.input)
        require(self.num_heads > 0 and width % (self.num_heads * TILE_SIZE) == 0, "the head size must fill whole tiles")
        return (batch, self.num_heads, length, width // self.num_heads)


class ConcatHeadsOp(TtOp):
    """Join the heads: [batch, heads, length, size] becomes [batch, length, heads * size].

    %y = tt.concat_heads(%x) : !tt.tensor<1x128x768xbf16, tile, dram>
    """

    name = "tt.concat_heads"
    ttnn = "transformer.concatenate_heads"

    input = operand(dtypes=ALL_FLOATS)

    def result_shape(self) -> Shape:
        require(rank_of(self.input) == 4, "needs an input of rank 4")
        batch, heads, length, size = shape_of(self.input)
        require(size % TILE_SIZE == 0, "the head size must fill whole tiles")
        return (batch, length, heads * size)

    def time(self, run: Run, target: Target) -> float:
        return stream_time("heads", run.tensors[::-1], target)  # The cores share the rows of the result.
