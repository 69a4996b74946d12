"""tt-fuse-decode: ttnn's kernel for attention with one query, and whole tiles for the tokens of a batch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import ops_in
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of
from ttc.dialects.tt.l1 import ceil_div
from ttc.passes.analysis.constants import is_constant
from ttc.passes.fuse import groups
from ttc.passes.fuse.neighbors import norm_in_bfloat16
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules, private_producer

rules = Rules(groups.rules)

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


def _extent(b: Builder, op: tt.AttentionOp) -> dict[str, Any]:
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
    arguments = _extent(b, op)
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


rules.on(tt.TypecastOp)(norm_in_bfloat16)  # Now, before a reshape to heads comes between a cast and its norm.


@rules.on(tt.TypecastOp)
def round_the_gain(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    """Some models apply a norm's weight before they cast back. In bfloat16, as others have it, it needs no cast."""
    product = private_producer(op.input, tt.MultiplyOp, op)
    if product is None or len(product.operands) != 2 or op.dtype != tt.DType.BF16:
        return None
    for normed, gain in (product.operands, product.operands[::-1]):
        norm = private_producer(normed, tt.NormOp, product)
        widened = producer(norm.input, tt.TypecastOp) if norm else None
        if widened and dtype_of(widened.input) == op.dtype and is_constant(gain):
            return b(tt.MultiplyOp, b.cast(normed, op.dtype), b.cast(gain, op.dtype))
    return None


def _packed(shape: Shape) -> Shape:
    """The shape with its ones in front. In [batch, 1, width], each row would have a row of tiles to itself."""
    return (*sorted(shape[:-1], key=lambda size: size > 1), *shape[-1:])


def _wastes_tiles(value: SSAValue) -> bool:
    shape = shape_of(value)
    return shape[-2:-1] == (1,) and math.prod(shape[:-1]) > 1


def _comes_packed(value: SSAValue) -> bool:
    reshape = producer(value, tt.ReshapeOp)
    return reshape is not None and not _wastes_tiles(reshape.input)


def _goes_packed(value: SSAValue) -> bool:
    users = (use.operation for use in value.uses)
    return all(isinstance(op, tt.ReshapeOp) and op.shape == _packed(shape_of(value)) for op in users)


@rules.on(tt.LinearOp, tt.NormOp, tt.ElementwiseOp, tt.TypecastOp)
def pack_rows(b: Builder, op: tt.TtOp) -> SSAValue | None:
    """Products and norms start it, and elementwise ops follow."""
    leading = shape_of(op.result)[:-1]
    rows = op.operands[:1] if isinstance(op, tt.LinearOp) else list(filter(_wastes_tiles, op.operands))
    others = (x for x in op.operands if x not in rows and not isinstance(op, tt.LinearOp))
    if not _wastes_tiles(op.result) or any(shape_of(x)[:-1] != leading for x in rows):
        return None
    if any(math.prod(shape_of(x)[:-1]) > 1 for x in others):
        return None
    if not (isinstance(op, tt.LinearOp | tt.NormOp) or any(map(_comes_packed, rows)) or _goes_packed(op.result)):
        return None

    packed = b.copy_with_operands(op, lambda x: b.reshape(x, _packed(shape_of(x))) if x in rows else x)
    return b.reshape(packed.result, shape_of(op.result))


@rules.on(tt.SliceOp)
def pack_columns(b: Builder, op: tt.SliceOp) -> SSAValue | None:
    shape = shape_of(op.input)
    if not _wastes_tiles(op.input) or not _comes_packed(op.input) or shape_of(op.result)[:-1] != shape[:-1]:
        return None
    columns = b.slice(b.reshape(op.input, _packed(shape)), -1, op.starts[-1], op.ends[-1], op.steps[-1])
    return b.reshape(columns, shape_of(op.result))


@dataclass(frozen=True)
class FuseDecode(RulePass):
    """Use ttnn's decoding kernel for attention with one query, and put such a program's rows into shared tiles."""

    name = "tt-fuse-decode"
    rules = rules

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(_has_one_query(call) or isinstance(call, tt.DecodeRotaryOp) for call in ops_in(op)):
            super().apply(ctx, op)
