"""tt-fuse-heads: one linear for query, key and value, and ttnn's own ops to split and join the heads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of, with_size
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules, private_producer
from ttc.passes.simplify import fold_constants

rules = Rules(fold_constants.rules)  # So that the joined weights count as constants in their turn.


def _swapped_heads(value: SSAValue) -> SSAValue | None:
    """`x`, if `value` is `x.transpose(1, 2)` and ttnn's head ops take such heads."""
    permute = producer(value, tt.PermuteOp)
    if permute is None or permute.dims != (0, 2, 1, 3):
        return None
    return permute.input if shape_of(value)[-1] % tt.TILE_SIZE == 0 and is_float(dtype_of(value)) else None


def _unsplit(value: SSAValue) -> SSAValue | None:
    """What was cut into heads to give `value`. With one head or one token, a reshape alone does that."""
    if swapped := _swapped_heads(value):
        reshape = producer(swapped, tt.ReshapeOp)
        return reshape.input if reshape else None
    *outer, size = shape_of(value)
    reshape = producer(value, tt.ReshapeOp) if len(outer) == 3 and 1 in outer[1:] and size % tt.TILE_SIZE == 0 else None
    return reshape.input if reshape and producer(reshape.input, tt.LinearOp) else None


def _unrotated(op: tt.AttentionOp) -> list[SSAValue]:
    """Query, key and value, before any rotary embedding."""
    return [x.owner.input if isinstance(x.owner, tt.RotaryOp) else x for x in (op.query, op.key, op.value)]


def _attend(b: Builder, op: tt.AttentionOp, unrotated: Sequence[SSAValue], **changes: float) -> SSAValue:
    """`op` again, with its rotary embeddings, on other tensors."""
    pairs = zip((op.query, op.key, op.value), unrotated, strict=True)
    query, key, value = (
        b.copy(x.owner, input=new).result if isinstance(x.owner, tt.RotaryOp) else new for x, new in pairs
    )
    return b.copy(op, query=query, key=key, value=value, **changes).result


@rules.on(tt.AttentionOp)
def split_heads(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    sources = list(filter(None, map(_unsplit, _unrotated(op))))
    if len(sources) != 3 or shape_of(op.query)[2] != shape_of(op.key)[2]:
        return None
    batch, heads, length, _ = shape_of(op.query)
    joined = b.concat([b.reshape(x, (batch, length, math.prod(shape_of(x)) // (batch * length))) for x in sources], -1)
    parts = b.op(tt.SplitHeadsOp, joined, num_heads=heads, num_kv_heads=shape_of(op.key)[1]).results
    return _attend(b, op, parts)


@rules.on(tt.AttentionOp)
def scale_the_weights(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    """With a scale other than one, ttnn runs one more op on each call, to divide the mask by it."""
    split = producer((parts := _unrotated(op))[0], tt.SplitHeadsOp)
    linear = split and private_producer(split.input, tt.LinearOp, split)
    if not split or not linear or op.attn_mask is None or op.scale == 1 or parts != list(split.results):
        return None
    alone = all(value.has_one_use() for value in (*parts, op.query, op.key, op.value))
    if not alone or linear.activation or not all(map(is_constant, linear.operands[1:])):
        return None
    width = shape_of(op.query)[1] * shape_of(op.query)[3]

    def scaled(x: SSAValue) -> SSAValue:
        queries, others = b.slice(x, -1, 0, width), b.slice(x, -1, width, shape_of(x)[-1])
        return b.concat([b(tt.MultiplyOp, queries, op.scale), others], -1)

    joined = b.copy(linear, weight=scaled(linear.weight), bias=linear.bias and scaled(linear.bias)).result
    return _attend(b, op, b.copy(split, input=joined).results, scale=1.0)


@rules.on(tt.ReshapeOp)
def concat_heads(b: Builder, op: tt.ReshapeOp) -> SSAValue | None:
    heads = _swapped_heads(op.input)
    if heads is None or shape_of(op.result)[-1:] != (shape_of(heads)[1] * shape_of(heads)[3],):
        return None
    return b.reshape(b(tt.ConcatHeadsOp, heads), op.shape)


@rules.on(tt.ConcatOp)
def rejoin_slices(b: Builder, op: tt.ConcatOp) -> SSAValue | None:
    """Slices that cut one tensor up, joined again in order."""
    slices = [cut for value in op.inputs if (cut := producer(value, tt.SliceOp))]
    if len(slices) != len(op.inputs) or {cut.input for cut in slices} != {whole := slices[0].input}:
        return None
    starts = accumulate((shape_of(value)[op.dim] for value in op.inputs), initial=0)
    in_order = all(
        cut.starts == with_size((0,) * rank_of(whole), op.dim, start) and set(cut.steps) == {1}
        for cut, start in zip(slices, starts, strict=False)
    )
    return whole if in_order and whole.type == op.result.type else None


@rules.on(tt.ConcatOp)
def join_linears(b: Builder, op: tt.ConcatOp) -> SSAValue | None:
    """Linears of one input, side by side, are one linear."""
    linears = [linear for value in op.inputs if value.has_one_use() and (linear := producer(value, tt.LinearOp))]
    if op.dim != -1 or len(linears) != len(op.inputs) or len({linear.input for linear in linears}) != 1:
        return None
    if any(linear.activation for linear in linears) or not all(
        is_constant(value) for linear in linears for value in linear.operands[1:]
    ):
        return None
    bias = None
    if any(linear.bias for linear in linears):
        dtype = dtype_of(op.result)
        bias = b.concat([linear.bias or b.full(shape_of(linear.weight)[1:], 0, dtype) for linear in linears], -1)
    return b.copy(linears[0], weight=b.concat([linear.weight for linear in linears], -1), bias=bias).result


@dataclass(frozen=True)
class FuseHeads(RulePass):
    """Make one linear for query, key and value, and use ttnn's ops to split and join heads."""

    name = "tt-fuse-heads"
    rules = rules
