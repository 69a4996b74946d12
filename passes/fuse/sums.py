"""tt-fuse-sums: products do the sums of a backward graph."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, TrainingPass, private_producer

rules = Rules()

_TWO_STEPS = 20 * tt.TILE_SIZE  # From so many rows on, ttnn sums a column with two ops.


def _time(op: tt.TtOp, target: tt.Target) -> float:
    return op.time(op.as_planned, target)


@rules.on(tt.SumOp)
def long_columns(b: Builder, op: tt.SumOp) -> SSAValue | None:
    """A bias's gradient is one product with a row of ones, unless that leaves too many cores idle."""
    shape = shape_of(op.input)
    if list(op.dims) != [-2] or math.prod(shape[:-2]) > 1 or shape[-2] < _TWO_STEPS:
        return None
    if dtype_of(op.input) != tt.DType.BF16 or not b.target.accumulates_in_float32:
        return None
    product = b.op(tt.MatmulOp, b.full((1, shape[-2]), 1, tt.DType.BF16), b.reshape(op.input, shape[-2:]))
    is_faster = _time(product, b.target) < _time(op, b.target) + DISPATCH
    return b.reshape(product.result, shape_of(op.result)) if is_faster else None


@rules.on(tt.SumOp)
def groups_of_products(b: Builder, op: tt.SumOp) -> SSAValue | None:
    """A sum of several `x.mT @ y` is one of their rows stacked. So it is for a key that several heads share."""
    reshape = private_producer(op.input, tt.ReshapeOp, op)
    product = private_producer(reshape.input, tt.MatmulOp, reshape) if reshape else None
    if product is None or list(op.dims) != [-3] or not product.transpose_a or product.transpose_b:
        return None
    *batch, group, rows, columns = shape_of(op.input)
    terms = shape_of(product.lhs)[-2]
    if shape_of(product.result)[-2:] != (rows, columns) or terms % tt.TILE_SIZE or rank_of(product.rhs) < 3:
        return None
    lhs, rhs = (b.reshape(x, (*batch, group * terms, shape_of(x)[-1])) for x in product.operands)
    return b.reshape(b.copy(product, lhs=lhs, rhs=rhs).result, shape_of(op.result))


@dataclass(frozen=True)
class FuseSums(TrainingPass):
    """In training, let products do the sums down long columns, and those over their own results."""

    name = "tt-fuse-sums"
    rules = rules
