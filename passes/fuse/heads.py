"""tt-fuse-heads: one linear for query, key and value, and ttnn's own ops to split and join the heads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import is_training
from ttc.dialects.tensors import Shape, dtype_of, is_float, rank_of, shape_of, with_size
from ttc.passes.analysis.constants import is_constant
from ttc.passes.analysis.views import View, view_of
from ttc.passes.fuse import groups, head_sizes, scales
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules, private_producer
from ttc.passes.simplify import fold_constants

# With the last of these, joined weights count as constants in turn.
rules = Rules(groups.rules, scales.rules, head_sizes.rules, fold_constants.rules)


def _joined_width(value: SSAValue) -> int:
    _, heads, _, size = shape_of(value)
    return heads * size


def is_plain(linear: tt.LinearOp) -> bool:
    """Whether the linear has no activation, and its weight and bias are constants."""
    return not linear.activation and not linear.transposes and all(map(is_constant, linear.operands[1:]))


def _before_transpose(value: SSAValue, dims: Shape = (0, 2, 1, 3)) -> SSAValue | None:
    """`x`, if `value` is `x.permute(dims)` and ttnn's head ops take such heads."""
    permute = producer(value, tt.PermuteOp)
    if permute is None or permute.dims != dims:
        return None
    return permute.input if shape_of(value)[-1] % tt.TILE_SIZE == 0 and is_float(dtype_of(value)) else None


def _before_head_split(value: SSAValue) -> SSAValue | None:
    """The tensor that was reshaped and transposed to give `value`, which is [batch, heads, length, size]."""
    if untransposed := _before_transpose(value):
        reshape = producer(untransposed, tt.ReshapeOp)
        return reshape.input if reshape else None
    if rank_of(value) != 4:
        return None
    _, heads, length, size = shape_of(value)
    needs_no_transpose = heads == 1 or length == 1
    reshape = producer(value, tt.ReshapeOp)
    if reshape and needs_no_transpose and size % tt.TILE_SIZE == 0 and producer(reshape.input, tt.LinearOp):
        return reshape.operands[0]
    return None


def _before_rotary(op: tt.AttentionOp) -> list[SSAValue]:
    """Query, key and value, before any rotary embedding."""
    return [x.owner.input if isinstance(x.owner, tt.RotaryOp) else x for x in (op.query, op.key, op.value)]


def _rebuild_attention(b: Builder, op: tt.AttentionOp, inputs: Sequence[SSAValue], **changes: float) -> SSAValue:
    """Copy `op` and its rotary embeddings, with `inputs` in place of the query, key and value before those."""
    query, key, value = (
        b.copy(old.owner, input=new).result if isinstance(old.owner, tt.RotaryOp) else new
        for old, new in zip((op.query, op.key, op.value), inputs, strict=True)
    )
    return b.copy(op, query=query, key=key, value=value, **changes).result


def _batch_first(b: Builder, joint: SSAValue, length: int, batch: int) -> SSAValue:
    """Of a tensor that has the length first, as in `nn.MultiheadAttention`. A linear's input is less to move."""
    linear = producer(joint, tt.LinearOp)
    if linear and math.prod(shape_of(joint)[:-1]) == length * batch:
        return b.copy(linear, input=_batch_first(b, linear.input, length, batch)).result
    rows = b.reshape(joint, (length, batch, math.prod(shape_of(joint)) // (length * batch)))
    return b.permute(rows, (1, 0, 2))


@rules.on(tt.AttentionOp)
def split_joint_heads(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    """Split with one op a tensor whose rows hold query, key and value in turn, however a model unbinds it."""
    if rank_of(op.query) != 4:
        return None
    parts = _before_rotary(op)
    (batch, heads, length, size), joint = shape_of(op.query), view_of(parts[0]).source
    *offsets, width = accumulate(map(_joined_width, parts), initial=0)
    if size % tt.TILE_SIZE or math.prod(shape_of(joint)) != batch * length * width or shape_of(op.key)[2] != length:
        return None

    def have_strides(*strides: int) -> bool:
        loops = (zip(shape_of(part), strides, strict=True) for part in parts)
        return list(map(view_of, parts)) == list(map(partial(View.of, joint), offsets, loops))

    if have_strides(length * width, size, width, 1):
        rows = b.reshape(joint, (batch, length, width))
    elif have_strides(width, size, batch * width, 1):
        rows = _batch_first(b, joint, length, batch)
    else:
        return None
    split = b.op(tt.SplitHeadsOp, rows, num_heads=heads, num_kv_heads=shape_of(op.key)[1])
    return _rebuild_attention(b, op, split.results)


@rules.on(tt.AttentionOp)
def split_heads(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    """Split query, key and value into heads with one op. `join_linears` or `rejoin_slices` then removes the concat."""
    sources = list(filter(None, map(_before_head_split, _before_rotary(op))))
    if len(sources) != 3 or shape_of(op.query)[2] != shape_of(op.key)[2]:
        return None
    if is_training(op):  # The weights stay apart, so the concat would stay too.
        return None
    batch, heads, length, _ = shape_of(op.query)
    joined = b.concat([b.reshape(x, (batch, length, math.prod(shape_of(x)) // (batch * length))) for x in sources], -1)
    parts = b.op(tt.SplitHeadsOp, joined, num_heads=heads, num_kv_heads=shape_of(op.key)[1]).results
    return _rebuild_attention(b, op, parts)


@rules.on(tt.AttentionOp)
def scale_the_weights(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    """Fold the scale into the query's weights.

    Otherwise ttnn divides the mask by it, in one more op on each call (tt-metal#42891).
    """
    parts = _before_rotary(op)
    split = producer(parts[0], tt.SplitHeadsOp)
    if split is None or parts != list(split.results) or op.attn_mask is None or op.scale == 1:
        return None
    linear = private_producer(split.input, tt.LinearOp, split)
    if linear is None or not is_plain(linear):
        return None
    if not all(value.has_one_use() for value in (*parts, op.query, op.key, op.value)):
        return None
    width = _joined_width(op.query)

    def scaled(x: SSAValue) -> SSAValue:
        queries, others = b.slice(x, -1, 0, width), b.slice(x, -1, width, shape_of(x)[-1])
        return b.concat([b(tt.MultiplyOp, queries, op.scale), others], -1)

    weight = scaled(linear.weight)
    bias = scaled(linear.bias) if linear.bias else None
    joined = b.copy(linear, weight=weight, bias=bias).result
    return _rebuild_attention(b, op, b.copy(split, input=joined).results, scale=1.0)


@rules.on(tt.ReshapeOp)
def concat_heads(b: Builder, op: tt.ReshapeOp) -> SSAValue | None:
    heads = _before_transpose(op.input)
    if heads is None or shape_of(op.result)[-1:] != (_joined_width(heads),):
        return None
    return b.reshape(b(tt.ConcatHeadsOp, heads), op.shape)


@rules.on(tt.LinearOp)
def concat_heads_with_the_length_first(b: Builder, op: tt.LinearOp) -> SSAValue | None:
    """`nn.MultiheadAttention` joins its heads so. After the linear, the permute often meets its inverse."""
    reshape = private_producer(op.input, tt.ReshapeOp, op)
    heads = _before_transpose(reshape.input, (2, 0, 1, 3)) if reshape else None
    if heads is None or shape_of(op.input)[-1] != _joined_width(heads):
        return None
    rows = b.copy(op, input=b(tt.ConcatHeadsOp, heads)).result
    return b.reshape(b.permute(rows, (1, 0, 2)), shape_of(op.result))


@rules.on(tt.ConcatOp)
def rejoin_slices(b: Builder, op: tt.ConcatOp) -> SSAValue | None:
    """A concat of the slices of one tensor, in order, is that tensor."""
    slices = [cut for value in op.inputs if (cut := producer(value, tt.SliceOp))]
    if len(slices) != len(op.inputs) or len({cut.input for cut in slices}) != 1:
        return None
    whole = slices[0].input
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
    if not all(map(is_plain, linears)):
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
