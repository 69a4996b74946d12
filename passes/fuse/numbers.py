"""tt-fuse-numbers: in float32, a sum or a product with a number is an activation of the arithmetic beside it.

The chain rule makes long runs of those. In bfloat16, an activation would cut its result where an op rounds it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, TrainingPass, private_producer

rules = Rules()

_LARGEST = 2.0**100  # Numbers near the ends of float32's range are left to the ops.


def _is_wide(op: tt.TtOp) -> bool:
    return all(dtype_of(value) == tt.DType.F32 for value in (*op.operands, op.result))


def _own_step(op: tt.ArithmeticOp) -> str | None:
    """The activation that does the op's arithmetic. A quotient has one only if the reciprocal is exact."""
    if isinstance(op, tt.MultiplyOp) and op.lhs is op.rhs and op.all_activations == op.activations:
        return "square"
    if not isinstance(op.rhs, int | float) or not 1 / _LARGEST < abs(op.rhs) < _LARGEST:
        return None
    number = float(op.rhs)
    if isinstance(op, tt.DivideOp):
        return f"times {1 / number}" if abs(math.frexp(number)[0]) == 0.5 else None
    return {tt.AddOp: f"plus {number}", tt.SubtractOp: f"plus {-number}", tt.MultiplyOp: f"times {number}"}[type(op)]


def _as_activations(op: tt.ArithmeticOp | None) -> tuple[str, ...] | None:
    """All that the op does to its first operand, if it reads no other tensor."""
    if op is None or not _is_wide(op) or op.input_tensor_b_activations or is_constant(op.lhs):
        return None
    step = _own_step(op)
    return (*op.input_tensor_a_activations, step, *op.activations) if step else None


@rules.on(tt.ArithmeticOp)
def after_arithmetic(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    earlier = private_producer(op.lhs, tt.ArithmeticOp, op)
    if earlier is None or (steps := _as_activations(op)) is None:
        return None
    return b.copy(earlier, activations=(*earlier.activations, *steps)).result


@rules.on(tt.ArithmeticOp)
def after_widening(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    """A product with one does the cast. The op's own number would be rounded to bfloat16."""
    cast = producer(op.lhs, tt.TypecastOp)
    if cast is None or dtype_of(cast.input) != tt.DType.BF16 or (steps := _as_activations(op)) is None:
        return None
    return b(tt.MultiplyOp, cast.input, 1.0, activations=steps, result_dtype=tt.DType.F32)


@rules.on(tt.ArithmeticOp)
def before_arithmetic(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    """Not for an operand that is broadcast, which would be computed more often."""
    for side, key in (("lhs", "input_tensor_a_activations"), ("rhs", "input_tensor_b_activations")):
        value = op.argument(side)
        earlier = private_producer(value, tt.ArithmeticOp, op)
        if earlier is None or not _is_wide(op) or not value.has_one_use() or shape_of(value) != shape_of(op.result):
            continue
        if steps := _as_activations(earlier):
            return b.copy(op, **{side: earlier.lhs, key: (*steps, *op.argument(key))}).result
    return None


@dataclass(frozen=True)
class FuseNumbers(TrainingPass):
    """In training, make activations of float32 squares, and of sums and products with a number."""

    name = "tt-fuse-numbers"
    rules = rules
