"""tt-fuse-transposes: a product reads a transposed factor as it lies.

So one form of a weight serves the forward and the backward graph, and its gradient comes out in that form too.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import ON_DEVICE, argument_attribute, is_training
from ttc.dialects.tensors import rank_of
from ttc.passes.fuse.heads import concat_heads
from ttc.passes.fuse.projections import to_heads
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Replacement, RulePass, Rules, private_producer

rules = Rules()


def _before_transpose(b: Builder, value: SSAValue) -> SSAValue | None:
    """`value.mT`, if `value` is a permute and that keeps the rows of its operand whole.

    Outside training, only a matrix that stays on the device is taken.
    """
    permute = producer(value, tt.PermuteOp)
    if permute is None:
        return None
    if not is_training(b.source) and not (rank_of(value) == 2 and argument_attribute(permute.input, ON_DEVICE)):
        return None
    *batch, rows, columns = permute.dims
    return b.permute(permute.input, (*batch, columns, rows)) if rows == len(permute.dims) - 1 else None


def _as_matmul(b: Builder, op: tt.TtOp | None) -> tt.MatmulOp | None:
    """The op as a `tt.matmul` of equal ranks. ttnn cannot stack transposed matrices as the rows of one."""
    if type(op) is tt.LinearOp and not op.bias and not op.activation:
        op = b.op(tt.MatmulOp, *op.operands, transpose_b=op.transpose_b, result_dtype=op.argument("result_dtype"))
    return op if isinstance(op, tt.MatmulOp) and rank_of(op.lhs) == rank_of(op.rhs) else None


@rules.on(tt.MatmulOp, tt.LinearOp)
def right_factor(b: Builder, op: tt.MatmulOp | tt.LinearOp) -> SSAValue | None:
    needs, factor = list(op.tensors())[1]
    if (source := _before_transpose(b, factor)) is None:
        return None
    return b.copy(op, **{needs.name: source}, transpose_b=not op.transpose_b).result


@rules.on(tt.MatmulOp, tt.LinearOp)
def left_factor(b: Builder, op: tt.MatmulOp | tt.LinearOp) -> SSAValue | None:
    if (source := _before_transpose(b, op.operands[0])) is None or (product := _as_matmul(b, op)) is None:
        return None
    return b.copy(product, lhs=source, transpose_a=not product.transpose_a).result


@rules.on(tt.PermuteOp)
def result(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    """`(x @ y).mT` is `y.mT @ x.mT`."""
    rows, columns = len(op.dims) - 2, len(op.dims) - 1
    product = _as_matmul(b, private_producer(op.input, tt.ProductOp, op))
    if product is None or op.dims[-1] != rows or not is_training(op):
        return None
    flags = {"transpose_a": not product.transpose_b, "transpose_b": not product.transpose_a}
    transposed = b.copy(product, lhs=product.rhs, rhs=product.lhs, **flags).result
    return b.permute(transposed, [{rows: columns, columns: rows}.get(dim, dim) for dim in op.dims])


@rules.on(tt.PermuteOp, tt.ReshapeOp)
def heads(b: Builder, op: tt.PermuteOp | tt.ReshapeOp) -> Replacement:
    """What is left of a permute often splits or joins heads."""
    if not is_training(op):
        return None
    return to_heads(b, op) if isinstance(op, tt.PermuteOp) else concat_heads(b, op)


@dataclass(frozen=True)
class FuseTransposes(RulePass):
    """Let products transpose their factors as they read them."""

    name = "tt-fuse-transposes"
    rules = rules
