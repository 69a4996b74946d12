"""tt-split-attention: run self-attention in parts, on sharded heads, where that is faster than the fused kernel.

Each core keeps its heads through two products and a softmax. That needs a row of cores for each sequence, and two
sequences at least.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import divisors, dtype_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.plan.sequences import Sequences
from ttc.passes.rewrite.builder import Builder, torch_dtype
from ttc.passes.rewrite.rules import Rules, private_producer, rewrite

_L1_SHARE = 0.5  # The most that the heads and their scores may take.
_PARTS = {name for name, kind in tt.ALL_OPS.items() if kind.has_fixed_shards}


class _Fused(NamedTuple):
    linear: tt.LinearOp
    split: tt.SplitHeadsOp
    attention: tt.AttentionOp
    concat: tt.ConcatHeadsOp


def _has_usual_sink(op: tt.AttentionOp) -> bool:
    upload = producer(op.attention_sink, tt.FromTorchOp)
    full = producer(upload.input, aten.op("full")) if upload else None
    return full is not None and full.argument("fill_value") == tt.SINK


def _self_attention(concat: tt.ConcatHeadsOp, sequences: Sequences) -> _Fused | None:
    """The ops from a joint linear with constant weights to `concat`, if nothing else needs what is between them."""
    attention = private_producer(concat.input, tt.AttentionOp, concat)
    split = attention and private_producer(attention.query, tt.SplitHeadsOp, attention)
    if not attention or not split or split.num_heads != split.num_kv_heads or dtype_of(split.input) != tt.DType.BF16:
        return None
    if tuple(attention.operands[:3]) != split.results or not all(x.has_one_use() for x in split.results):
        return None
    fill = producer(split.input, tt.FillPaddingOp)
    joint = fill.input if fill else split.input
    linear = producer(sequences.uncut(joint), tt.LinearOp)
    if linear is None or linear.parent is not concat.parent or not all(map(is_constant, linear.operands[1:])):
        return None
    if not all(x.has_one_use() for x in (linear.result, joint, split.input)):
        return None
    if attention.attn_mask is None:
        return None if attention.attention_sink else _Fused(linear, split, attention, concat)
    _, heads, length, _ = shape_of(attention.attn_mask)
    is_usual = heads == 1 and length % tt.TILE_SIZE == 0 and _has_usual_sink(attention)
    return _Fused(linear, split, attention, concat) if is_usual else None


def _grouped(b: Builder, x: SSAValue | None, heads: int) -> SSAValue | None:
    """A weight or bias with the query, key and value of each head side by side."""
    if x is None:
        return None
    *rows, width = shape_of(x)
    parts = b.reshape(x, (*(rows or [1]), 3, heads, width // (3 * heads)))
    return b.reshape(b.permute(parts, (0, 2, 1, 3)), shape_of(x))


def _mask(b: Builder, op: tt.AttentionOp) -> SSAValue:
    """One for each sequence. It also hides the rows that fill up the last tile."""
    batch, _, length, _ = shape_of(op.query)
    if op.attn_mask is not None:
        is_shared = shape_of(op.attn_mask)[0] < batch
        return b(tt.AddOp, op.attn_mask, b.full((batch, 1, 1, 1), 0, tt.DType.BF16)) if is_shared else op.attn_mask
    keys = tt.whole_tiles(length)
    shape = (batch, 1, keys if op.is_causal else 1, keys)
    hidden = b.once("full", shape, "bf16", shape, tt.HIDDEN, dtype=torch_dtype("bf16"))
    return b(tt.FromTorchOp, b.once("triu", shape, "bf16", hidden, 1 if op.is_causal else length), shape, tt.DType.BF16)


def _sees_a_key(b: Builder, mask: SSAValue) -> SSAValue:
    """One or zero for each query. A product counts the keys, since it shares that work among more cores than a sum."""
    batch, _, queries, keys = shape_of(mask)
    visible = b(tt.LinearOp, b(tt.GtOp, mask, tt.SINK), b.full((keys, 1), 1, tt.DType.BF16))
    return b.reshape(b(tt.GtOp, visible, 0.0), (batch, queries, 1))


def _parts(b: Builder, joint: SSAValue, mask: SSAValue, op: tt.AttentionOp, columns: int) -> SSAValue:
    """They take the identity of `op`, so that a part that ttnn rejects counts against it."""
    first = len(b.ops)
    joint = b(tt.ToMemoryOp, joint, str(tt.by_heads(tt.spec_of(joint), columns).place))
    query, key, value = b.op(tt.SplitGroupsOp, joint, num_heads=shape_of(op.query)[1], cores=columns).results
    weights = b(tt.HeadsSoftmaxOp, b(tt.HeadsMatmulOp, query, key), op.scale, mask)
    result = b.to_memory(b(tt.JoinHeadsOp, b(tt.HeadsMatmulOp, weights, value)), tt.Memory.DRAM)
    for part in b.ops[first:]:
        part.location = op.location
    return result


def _in_parts(b: Builder, fused: _Fused, columns: int, sequences: Sequences) -> SSAValue:
    linear, split, attention, _ = fused
    weight, bias = (_grouped(b, x, split.num_heads) for x in (linear.weight, linear.bias))
    joint = b.copy(linear, input=sequences.extended(b, linear.input), weight=weight, bias=bias).result
    result = _parts(b, joint, _mask(b, attention), attention, columns)
    if attention.attn_mask is not None:  # The softmax has no sink, so a query that sees no key needs its zeros.
        result = b(tt.MultiplyOp, result, _sees_a_key(b, attention.attn_mask))
    return sequences.cut(b, result, shape_of(attention.query)[2])


def _time_in_l1(op: tt.TtOp, target: tt.Target) -> float:
    def in_l1(x: SSAValue) -> tt.Spec:
        return tt.spec_of(x).at(tt.IN_L1)

    operands = tuple(in_l1(x) if tt.Memory.L1 in needs.memories else tt.spec_of(x) for needs, x in op.tensors())
    run = tt.Run(op.arguments | dict(op.configs(target)[0].settings), operands, tuple(map(in_l1, op.results)))
    return op.time(run, target)


def _pays(b: Builder, fused: _Fused, columns: int) -> bool:
    """Builds the parts on a stand-in, and discards them."""
    batch, length, width = shape_of(fused.split.input)
    stand_in = b.full((batch, tt.whole_tiles(length), width), 0, tt.DType.BF16)
    _parts(b, stand_in, _mask(b, fused.attention), fused.attention, columns)
    split, product, *_ = parts = [op for op in b.ops if isinstance(op, tt.PartOp)]
    heads, scores = (tt.bytes_per_core(tt.spec_of(x), b.target) for x in (split.operands[0], product.result))
    time = sum(op.time(op.as_planned, b.target) for op in parts)
    b.discard()
    fits = heads + max(heads, scores) <= _L1_SHARE * b.target.l1
    return fits and time < sum(_time_in_l1(op, b.target) for op in fused[1:])


@dataclass(frozen=True)
class SplitAttention(ModulePass):
    """Run self-attention in parts, on heads that stay in their cores, where that is estimated to be faster."""

    name = "tt-split-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules, rejections, sequences = Rules(), tt.Rejections(op), Sequences()

        @rules.on(tt.ConcatHeadsOp)
        def split(b: Builder, concat: tt.ConcatHeadsOp) -> SSAValue | None:
            fused = _self_attention(concat, sequences)
            if fused is None or rejections.kinds_for(fused.attention) & _PARTS:
                return None
            batch, heads, *_ = shape_of(concat.input)
            columns = max(count for count in divisors(heads) if count <= b.target.grid[0])
            if columns < 2 or not 2 <= batch <= b.target.grid[1] or not _pays(b, fused, columns):
                return None
            return _in_parts(b, fused, columns, sequences)

        rules.on(tt.TtOp)(sequences.carry_on)
        rewrite(ctx, op, rules, repeat=False)
