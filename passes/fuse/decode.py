"""tt-fuse-decode: ttnn's kernel for attention with one query, and whole tiles for the tokens of a batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import ops_in
from ttc.dialects.tensors import ceil_div, dtype_of, rank_of, shape_of
from ttc.passes.fuse import decode_rows, groups
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules(groups.rules, decode_rows.rules)

_WORTH_A_DOWNLOAD = 2 * tt.LONGEST_DECODE_CHUNK  # With fewer keys, a wait for the mask would cost more than it saves.


def _has_one_query(op: object) -> bool:
    return isinstance(op, tt.AttentionOp) and rank_of(op.query) == 4 and shape_of(op.query)[2] == 1


def _uploaded_mask(mask: SSAValue) -> SSAValue | None:
    """The model's own mask, if the host holds that. The lowering has made `mask` from it with a `where`."""
    where = producer(mask, tt.WhereOp)
    if where is None:
        return None
    is_boolean, source = (where.if_true, where.if_false) == (0.0, tt.HIDDEN), where.predicate
    if not is_boolean:
        if where.if_true != tt.HIDDEN or (is_hidden := producer(source, tt.EqOp)) is None:
            return None
        source = is_hidden.lhs
    while reshape := producer(source, tt.ReshapeOp):
        source = reshape.input
    upload = producer(source, tt.FromTorchOp)
    if upload is None or (dtype_of(upload.input) == "i1") != is_boolean:
        return None
    return upload.operands[0] if shape_of(upload.input)[-1:] == shape_of(mask)[-1:] else None


def _mask_on_host(b: Builder, mask: SSAValue) -> SSAValue | None:
    """The mask for the host to look at, if it is the same for all heads and can be had cheaply."""
    *_, heads, _, keys = (1, *shape_of(mask))
    if heads > 1 or tt.spec_of(mask).split:
        return None
    if held := _uploaded_mask(mask):
        return held
    return b(tt.ToTorchOp, mask, shape_of(mask), dtype_of(mask)) if keys > _WORTH_A_DOWNLOAD else None


def _limit_arguments(b: Builder, op: tt.AttentionOp) -> dict[str, Any]:
    """The arguments with which the kernel reads no more keys than it has to."""
    batch, _, keys, _ = shape_of(op.key)
    if op.attn_mask is None:  # Only a position keeps it from the padding of the last tile.
        last = b.full((batch,), keys - 1, tt.DType.I32) if keys % tt.TILE_SIZE else None
        return {"cur_pos_tensor": last, "is_causal": last is not None}
    if (held := _mask_on_host(b, op.attn_mask)) is None:
        return {"is_causal": False}
    last, is_prefix = b.op(tt.VisiblePrefixOp, held, batch).results
    return {"cur_pos_tensor": b(tt.FromTorchOp, last, (batch,), tt.DType.I32), "is_causal": is_prefix}


@rules.on(tt.AttentionOp)
def decode_attention(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    if not _has_one_query(op) or not b.has_kernel(tt.DecodeAttentionOp):
        return None
    batch, heads, _, size = shape_of(op.query)
    if batch > b.target.cores or size % tt.TILE_SIZE or shape_of(op.key)[2] < tt.TILE_SIZE:
        return None
    arguments = _limit_arguments(b, op)
    # Each head is asked for several times, if the kernel would otherwise approximate.
    copies = 1 if arguments["is_causal"] is False else ceil_div(tt.HALF_TILE + 1, heads)
    query = b.reshape(op.query, (1, batch, heads, size))
    if copies > 1:
        query = b.reshape(b.concat([query] * copies, -1), (1, batch, heads * copies, size))
    if op.attn_mask is not None:
        rows, mask_heads, _, keys = shape_of(mask := b.with_rank(op.attn_mask, 4))
        mask = b.reshape(b(tt.MultiplyOp, mask, 1 / op.scale), (rows, 1, mask_heads, keys))
        arguments["attn_mask"] = b.expand(mask, (rows, 1, heads * copies, keys))
    if op.attention_sink is not None:
        arguments["attention_sink"] = b.full((heads * copies, tt.TILE_SIZE), tt.SINK, tt.DType.BF16)
    attended = b(tt.DecodeAttentionOp, query, op.key, op.value, scale=op.scale, **arguments)
    attended = b.slice(b.reshape(attended, (1, batch, heads, size * copies)), -1, 0, size)
    return b.reshape(attended, shape_of(op.result))


@dataclass(frozen=True)
class FuseDecode(RulePass):
    """Use ttnn's decoding kernel for attention with one query, and put such a program's rows into shared tiles."""

    name = "tt-fuse-decode"
    rules = rules

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(_has_one_query(call) or isinstance(call, tt.DecodeRotaryOp) for call in ops_in(op)):
            super().apply(ctx, op)
