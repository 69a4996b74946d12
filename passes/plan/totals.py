"""tt-add-in-products: products do the additions of a backward graph.

Each reader of a tensor adds to its gradient, and the gradient of a bias is a sum over all rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.module import is_training
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, TrainingPass, private_producer
from ttc.passes.simplify.cleanup import CommonSubexpressionElimination

rules = Rules()

_TWO_STEPS = 20 * tt.TILE_SIZE  # From so many rows on, ttnn sums a column with two ops.


def _suits(linear: tt.LinearOp, target: tt.Target) -> bool:
    """Whether it is a plain product of bfloat16 in whole tiles, whose result about fills the grid."""
    is_plain = not (linear.bias or linear.activation or linear.transposes or linear.has_fast_math)
    tensors = (*linear.operands, linear.result)
    if not is_plain or any(dtype_of(x) != tt.DType.BF16 for x in tensors):
        return False
    has_padding = any(size % tt.TILE_SIZE for x in tensors for size in shape_of(x)[-2:])
    return not has_padding and min(tt.spec_of(linear.result).tiles) >= min(target.grid)


def _least_time(op: tt.TtOp, target: tt.Target) -> float:
    run = op.as_planned
    configs = (config for config in op.configs(target) if not config.needs_plan)
    return min(op.time(run._replace(arguments={**run.arguments, **x.settings}), target) for x in configs)


def _matrix(b: Builder, x: SSAValue) -> SSAValue:
    return b.reshape(x, (math.prod(shape_of(x)[:-1]), shape_of(x)[-1]))


@rules.on(tt.AddOp)
def add_in_product(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    are_alike = [x.type for x in op.operands] == [op.result.type] * 2
    if not are_alike or op.lhs is op.rhs or op.all_activations or not b.has_kernel(tt.AddmmOp):
        return None
    for term, total in ((op.rhs, op.lhs), (op.lhs, op.rhs)):
        linear = private_producer(term, tt.LinearOp, op)
        if linear is not None and _suits(linear, b.target):
            ones = b.full((1, shape_of(term)[-1]), 1, tt.DType.BF16)
            fused = b.op(tt.AddmmOp, _matrix(b, linear.input), linear.weight, 1.0, _matrix(b, total), ones)
            apart = _least_time(linear, b.target) + max(_least_time(op, b.target), DISPATCH)
            return b.reshape(fused.result, shape_of(term)) if _least_time(fused, b.target) < apart else None
    return None


@rules.on(tt.SumOp)
def long_columns(b: Builder, op: tt.SumOp) -> SSAValue | None:
    """Their sum is one product with a row of ones, unless that leaves too many cores idle."""
    shape = shape_of(op.input)
    if list(op.dims) != [-2] or math.prod(shape[:-2]) > 1 or shape[-2] < _TWO_STEPS:
        return None
    if dtype_of(op.input) != tt.DType.BF16 or not b.target.accumulates_in_float32:
        return None
    product = b.op(tt.MatmulOp, b.full((1, shape[-2]), 1, tt.DType.BF16), _matrix(b, op.input))
    is_faster = _least_time(product, b.target) < _least_time(op, b.target) + DISPATCH
    return b.reshape(product.result, shape_of(op.result)) if is_faster else None


@dataclass(frozen=True)
class AddInProducts(TrainingPass):
    """In training, let products add to a total and sum long columns, if the estimate says that this is faster."""

    name = "tt-add-in-products"
    rules = rules

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        super().apply(ctx, op)
        if is_training(op):  # One row of ones serves all.
            CommonSubexpressionElimination().apply(ctx, op)
