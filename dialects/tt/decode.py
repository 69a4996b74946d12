"""Attention for one new token of each sequence. Heads are the rows of [1, batch, heads, size], a sequence to a core."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, is_number, rank_of, shape_of, torch_type
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import by_sequence
from ttc.dialects.tt.parameters import BF16_ONLY, POSITIONS, Operand, operand
from ttc.dialects.tt.target import NOT_GRAYSKULL, Target
from ttc.dialects.tt.timing.attention import decode_bytes, decode_time
from ttc.dialects.tt.transfers import HostOperandOp
from ttc.dialects.tt.types import HALF_TILE, TILE_SIZE, DType, Memory, Place, Spec, TensorType, spec_of, whole_tiles

# With a position and no more query heads than this, the kernel works on half tiles, and there it always approximates
# the exponential, by about 2%.
LONGEST_DECODE_CHUNK = 256  # As in Tenstorrent's language models.

_CACHE: dict[str, Any] = {"dtypes": (DType.BF16, DType.BF8), "memories": (Memory.DRAM,), "padded_dim": -2}
_ADDED: dict[str, Any] = {"dtypes": BF16_ONLY, "memories": (Memory.DRAM,), "keyword": True}


class DecodeHeadsOp(TtOp):
    """Split at most 32 rows that hold query, key and value into those three, each [1, rows, heads, size].

    %q, %k, %v = tt.decode_heads(%x, num_heads=4, num_kv_heads=2)
        : !tt.tensor<1x3x4x32xbf16, tile, l1_height_sharded<3x1, 1x1>>, ...
    """

    name = "tt.decode_heads"
    work = "heads"
    ttnn = "experimental.nlp_create_qkv_heads_decode"
    missing_on = NOT_GRAYSKULL
    has_fixed_shards = True
    takes_memory_config = False

    input = operand(dtypes=BF16_ONLY, min_rank=2)
    num_heads = Parameter("int", keyword=True)
    num_kv_heads = Parameter("int", keyword=True)

    def inferred_types(self) -> Sequence[Attribute]:
        x, heads = spec_of(self.input), (self.num_heads, self.num_kv_heads, self.num_kv_heads)
        require(x.shape and x.tiles[0] == 1, "needs at most 32 rows")
        require(0 < self.num_kv_heads <= self.num_heads, "needs some keys, and as many queries or more")
        require(x.shape[-1] % (sum(heads) * TILE_SIZE) == 0, "the head size must fill whole tiles")
        rows, size = math.prod(x.shape[:-1]), x.shape[-1] // sum(heads)
        return [TensorType(by_sequence(Spec((1, rows, count, size), x.dtype, split=x.split))) for count in heads]

    def reading_place(self, needs: Operand, value: SSAValue, place: Place, arguments: Mapping[str, Any]) -> Place:
        is_along_a_row = place.memory == Memory.L1_WIDTH_SHARDED and place.shards
        return place if is_along_a_row else super().reading_place(needs, value, place, arguments)


class DecodeRotaryOp(TtOp):
    """`tt.rotary` of [1, batch, heads, size], with `cos` and `sin` of [1, batch, 1, size].

    %y = tt.decode_rotary(%x, %cos, %sin) : !tt.tensor<1x3x4x64xbf16, tile, l1_height_sharded<3x1, 1x2>>
    """

    name = "tt.decode_rotary"
    work = "norm"
    ttnn = "experimental.rotary_embedding_hf"
    missing_on = NOT_GRAYSKULL
    fixed_arguments = {"is_decode_mode": "True"}
    takes_compute_config = has_fixed_shards = True
    takes_memory_config = False

    input = operand(dtypes=BF16_ONLY)
    cos = operand(dtypes=BF16_ONLY)
    sin = operand(dtypes=BF16_ONLY)

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(shape) == 4 and shape[0] == 1, "needs an input of [1, batch, heads, size]")
        require(shape[3] == TILE_SIZE or shape[3] % (2 * TILE_SIZE) == 0, "a head must be one tile, or pairs of them")
        require(shape_of(self.cos) == shape_of(self.sin) == (*shape[:2], 1, shape[3]), "needs a row for each sequence")
        return shape

    def result_spec(self) -> Spec:
        return by_sequence(super().result_spec())

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place:
        return by_sequence(spec_of(arguments[needs.name])).place


class DecodeAttentionOp(TtOp):
    """Attention of a query of [1, batch, heads, size] over keys and values of [batch, fewer heads, length, size].

        %y = tt.decode_attention(%q, %k, %v, cur_pos_tensor=%last, is_causal=true, scale=0.125)
            : !tt.tensor<1x3x32x64xbf16, tile, dram>

    If `is_causal`, which may be known only at run time, it reads each sequence's keys up to `cur_pos_tensor`. If not,
    it reads them all, and adds `attn_mask` to the scores before it scales them. The sink is `tt.attention`'s.
    """

    name = "tt.decode_attention"
    ttnn = "transformer.scaled_dot_product_attention_decode"
    missing_on = NOT_GRAYSKULL
    takes_compute_config = True

    query = operand(dtypes=BF16_ONLY, memories=(Memory.DRAM,))
    key = operand(**_CACHE, padding=0.0)
    value = operand(**_CACHE, padding=0.0)
    attn_mask = operand("Tensor?", **_ADDED, padding=-math.inf)
    attention_sink = operand("Tensor?", **_ADDED)
    cur_pos_tensor = operand("Tensor?", keyword=True, **POSITIONS)
    is_causal = Parameter("bool", keyword=True)
    scale = Parameter("float", keyword=True)
    chunk = Parameter("int", TILE_SIZE, keyword=True)  # How many keys a core takes at a time.

    def verify_operand(self, value: SSAValue) -> None:
        if not is_number(value):
            super().verify_operand(value)

    def result_shape(self) -> Shape:
        require(rank_of(self.query) == rank_of(self.key) == 4, "needs a query and keys of rank 4")
        (one, batch, heads, size), key = shape_of(self.query), shape_of(self.key)
        require(key == shape_of(self.value), "key and value must have one shape")
        require((one, batch, size) == (1, key[0], key[3]), "query and key must agree in batch and head size")
        require(heads % key[1] == size % TILE_SIZE == 0, "needs whole groups of heads, and heads of whole tiles")
        if self.is_causal is not False:
            require(self.cur_pos_tensor and shape_of(self.cur_pos_tensor) == (batch,), "needs each sequence's position")
            require(heads > HALF_TILE, f"with a position, it needs more than {HALF_TILE} heads to be exact")
        if self.attn_mask is not None:
            masks = [(count, 1, heads, key[2]) for count in (1, batch)]
            require(shape_of(self.attn_mask) in masks, "the mask must have a row for each head")
        elif self.is_causal is not True:
            require(key[2] % TILE_SIZE == 0, "without a mask or a position, the keys must fill whole tiles")
        if self.attention_sink is not None:
            require(shape_of(self.attention_sink) == (heads, TILE_SIZE), "the sink must have a row for each head")
        require(self.chunk in self._chunks, "the chunk must be a power of two, from 32, that divides the length")
        return shape_of(self.query)

    @property
    def _chunks(self) -> list[int]:
        length = whole_tiles(shape_of(self.key)[2])
        sizes = (TILE_SIZE << shift for shift in range(length.bit_length()))
        return [size for size in sizes if size <= LONGEST_DECODE_CHUNK and length % size == 0]

    def configs(self, target: Target) -> list[Config]:
        query = spec_of(self.query)
        sizes = {chunk: decode_bytes(query, chunk // TILE_SIZE) for chunk in reversed(self._chunks)}
        fitting = [Config({"chunk": chunk}, l1_bytes=size) for chunk, size in sizes.items() if size < target.l1 / 2]
        return [*fitting[:1], Config({"chunk": TILE_SIZE}, shares_l1=False)]

    def reading_place(self, needs: Operand, value: SSAValue, place: Place, arguments: Mapping[str, Any]) -> Place:
        is_by_sequence = needs.name == "query" and place == by_sequence(spec_of(value)).place
        return place if is_by_sequence else super().reading_place(needs, value, place, arguments)

    def time(self, run: Run, target: Target) -> float:
        """With the cache full."""
        query, key, *_ = run.operands
        return decode_time(query, key, run.arguments["chunk"] // TILE_SIZE, passes=run.passes, target=target)


class VisiblePrefixOp(HostOperandOp):
    """Whether each row of a mask shows its first keys and hides all the others, and the last key that each one shows.

        %last, %is_prefix = tt.visible_prefix(%mask, 2) : tensor<2xi32>, i1

    It runs on the host. The mask is boolean or is added to the scores, and has `batch` rows or one.
    """

    name = "tt.visible_prefix"
    calls_ttnn = False
    work = None

    mask = Parameter("Value")
    batch = Parameter("int")

    def inferred_types(self) -> Sequence[Attribute]:
        shape = shape_of(self.mask)
        require(shape and math.prod(shape[:-1]) in (1, self.batch), "the mask needs a row for each sequence, or one")
        return [torch_type((self.batch,), "i32"), i1]
