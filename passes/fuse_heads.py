"""tt-fuse-heads: one linear for query, key and value, and ttnn's own ops to split and join the heads."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of, with_size
from ttc.passes.builder import Builder
from ttc.passes.canonicalize import drop_identity, skip_earlier_twin
from ttc.passes.constants import is_constant
from ttc.passes.rewriting import RulePass, Rules, producer

rules = Rules()
rules.on(tt.ReshapeOp)(drop_identity)
rules.on(tt.ReshapeOp)(skip_earlier_twin)


def _swapped_heads(value: SSAValue) -> SSAValue | None:
    """`x`, if `value` is `x.transpose(1, 2)` and ttnn's head ops take such heads."""
    permute = producer(value, tt.PermuteOp)
    if permute is None or permute.dims != (0, 2, 1, 3):
        return None
    return permute.input if shape_of(value)[-1] % tt.TILE_SIZE == 0 and is_float(dtype_of(value)) else None


@rules.on(tt.AttentionOp)
def split_heads(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    sources = [x for x in map(_swapped_heads, (op.query, op.key, op.value)) if x and producer(x, tt.ReshapeOp)]
    if len(sources) != 3 or len({shape_of(x)[:2] for x in sources}) != 1:
        return None
    batch, length, heads, size = shape_of(sources[0])
    joined = b.concat([b.reshape(x, (batch, length, shape_of(x)[2] * size)) for x in sources], -1)
    query, key, value = b.op(tt.SplitHeadsOp, joined, num_heads=heads, num_kv_heads=shape_of(op.key)[1]).results
    return b.copy(op, query=query, key=key, value=value).result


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
    if not all(is_constant(value) for linear in linears for value in linear.operands[1:]):
        return None
    bias = None
    if any(linear.bias for linear in linears):
        dtype = dtype_of(op.result)
        bias = b.concat([linear.bias or b.full(shape_of(linear.weight)[1:], 0, dtype) for linear in linears], -1)
    return b.copy(linears[0], weight=b.concat([linear.weight for linear in linears], -1), bias=bias).result


@dataclass(frozen=True)
class FuseHeads(RulePass):
    name = "tt-fuse-heads"
    rules = rules
