"""tt-fuse-neighbors: let a kernel do the cheap work before and after it: biases, activations and residuals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules, private_producer

rules = Rules()


def _has_one_float_dtype(op: tt.TtOp) -> bool:
    dtype = dtype_of(op.result)
    return is_float(dtype) and all(dtype_of(value) == dtype for value in op.operands)


def _match_row_operand(b: Builder, op: tt.ArithmeticOp, kind: Any) -> tuple[SSAValue, Any] | None:
    """Match an op of one row and the result of an op of class `kind`, in either order. Gives the row and that op."""
    if len(op.operands) != 2 or op.all_activations or not _has_one_float_dtype(op):
        return None
    for value, row in (op.operands, op.operands[::-1]):
        width = shape_of(value)[-1:]
        is_row = shape_of(row)[-1:] == width and math.prod(shape_of(row)[:-1]) == 1 and row is not value
        if is_row and shape_of(value) == shape_of(op.result) and (other := private_producer(value, kind, op)):
            return b.reshape(row, width), other
    return None


@rules.on(tt.MatmulOp)
def matmul_by_one_matrix_is_linear(b: Builder, op: tt.MatmulOp) -> SSAValue | None:
    if rank_of(op.rhs) != 2 or op.transpose_a:
        return None
    return b(tt.LinearOp, op.lhs, op.rhs, transpose_b=op.transpose_b, result_dtype=op.argument("result_dtype"))


@rules.on(tt.AddOp)
def bias(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    if (match := _match_row_operand(b, op, tt.LinearOp | tt.LayerNormOp)) is None:
        return None
    row, earlier = match
    if earlier.bias or (isinstance(earlier, tt.LinearOp) and earlier.activation):
        return None
    return b.copy(earlier, bias=row).result


@rules.on(tt.MultiplyOp)
def norm_weight(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    if (match := _match_row_operand(b, op, tt.NormOp)) is None:
        return None
    row, norm = match
    return None if norm.weight or norm.bias else b.copy(norm, weight=row).result


@rules.on(tt.TypecastOp)
def norm_in_bfloat16(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    """Drop the casts to float32 and back that models put around a norm. The kernel widens its input anyway."""
    norm = private_producer(op.input, tt.NormOp, op)
    if norm is None or len(norm.operands) != 1:
        return None
    widened = producer(norm.input, tt.TypecastOp)
    if widened and dtype_of(widened.input) == op.dtype == tt.DType.BF16:
        return b.copy(norm, input=widened.input).result
    return None


@rules.on(tt.NormOp)
def residual(b: Builder, op: tt.NormOp) -> SSAValue | None:
    total = private_producer(op.input, tt.AddOp, op)
    if total is None or op.residual_input_tensor or total.all_activations or not _has_one_float_dtype(total):
        return None
    if [shape_of(value) for value in total.operands] != [shape_of(op.result)] * 2 or not op.input.has_one_use():
        return None
    return b.copy(op, input=total.lhs, residual_input_tensor=total.rhs).result


@rules.on(tt.UnaryOp)
def activation_after(b: Builder, op: tt.UnaryOp) -> SSAValue | None:
    earlier = private_producer(op.input, tt.TtOp, op)
    if earlier is None or op.as_activation is None or not is_float(dtype_of(op.input)):
        return None
    if isinstance(earlier, tt.LinearOp | tt.ConvolutionOp):
        fits = earlier.activation is None and op.as_activation in tt.PRODUCT_ACTIVATIONS
        return b.copy(earlier, activation=op.as_activation).result if fits else None
    if isinstance(earlier, tt.ArithmeticOp) and _has_one_float_dtype(earlier):
        return b.copy(earlier, activations=(*earlier.activations, op.as_activation)).result
    return None


@rules.on(tt.ArithmeticOp)
def activation_before(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    """Fuse an operand's activation, unless that operand is broadcast or constant: it would be computed more often."""
    for side, key in (("lhs", "input_tensor_a_activations"), ("rhs", "input_tensor_b_activations")):
        value = op.argument(side)
        unary = private_producer(value, tt.UnaryOp, op)
        if unary is None or unary.as_activation is None or is_constant(unary.input) or not value.has_one_use():
            continue
        if _has_one_float_dtype(op) and shape_of(value) == shape_of(op.result):
            return b.copy(op, **{side: unary.input, key: (unary.as_activation, *op.argument(key))}).result
    return None


@dataclass(frozen=True)
class FuseNeighbors(RulePass):
    """Put biases, activations and residuals into the kernel beside them."""

    name = "tt-fuse-neighbors"
    rules = rules
