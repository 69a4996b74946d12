"""The rules that drop the repeat of keys and values over a group of query heads."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import rank_of, shape_of, with_size
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules

rules = Rules()


def _before_repeat(b: Builder, value: SSAValue) -> SSAValue | None:
    """The heads of which `value` has each several times in a row."""
    reshape = producer(value, tt.ReshapeOp)
    repeat = producer(reshape.input if reshape else value, tt.RepeatOp)
    dims = [dim for dim, count in enumerate(repeat.repeats) if count > 1] if repeat else []
    if repeat is None or len(dims) != 1:
        return None
    shape, source, group = shape_of(value), shape_of(repeat.input), repeat.repeats[dims[0]]
    if math.prod(source[dims[0] :]) != math.prod(shape[-2:]) or shape[-3] % group:
        return None
    return b.reshape(repeat.input, with_size(shape, -3, shape[-3] // group))


@rules.on(tt.AttentionOp)
def share_heads(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    key, value = _before_repeat(b, op.key), _before_repeat(b, op.value)
    if key is None or value is None or shape_of(key) != shape_of(value):
        return None
    return b.copy(op, key=key, value=value).result


@rules.on(tt.MatmulOp)
def stack_the_group(b: Builder, op: tt.MatmulOp) -> SSAValue | None:
    """Where attention stays spelled out, the heads of a group become the rows of one product."""
    if rank_of(op.lhs) != 4 or shape_of(op.lhs)[:2] != shape_of(op.rhs)[:-2]:
        return None
    permute = producer(op.rhs, tt.PermuteOp)
    is_transposed = permute is not None and permute.dims == (0, 1, 3, 2)
    if (shared := _before_repeat(b, permute.input if permute and is_transposed else op.rhs)) is None:
        return None
    batch, heads, rows, size = shape_of(op.lhs)
    groups = shape_of(shared)[1]
    stacked = b.reshape(op.lhs, (batch, groups, heads // groups * rows, size))
    product = b.copy(op, lhs=stacked, rhs=b.move_dim(shared, -1, -2) if is_transposed else shared)
    return b.reshape(product.result, shape_of(op.result))
