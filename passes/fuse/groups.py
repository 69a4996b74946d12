"""The rule that drops the repeat of keys and values over a group of query heads. ttnn's kernels share them."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import shape_of, with_size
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
