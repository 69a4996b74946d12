"""tt-fuse-casts: a kernel widens its own operands and rounds its own result.

Training goes between bfloat16 and float32 around each norm, adapter and loss, and each cast is a pass over a tensor.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, TrainingPass, private_producer

rules = Rules()

_PRODUCTS = (tt.MatmulOp, tt.LinearOp)


def _before_widening(b: Builder, value: SSAValue) -> SSAValue | None:
    """`value` as bfloat16, if it is a float32 that was cast from that."""
    reshape = producer(value, tt.ReshapeOp)
    cast = producer(reshape.input if reshape and reshape.is_view else value, tt.TypecastOp)
    if cast is None or (dtype_of(cast.input), cast.dtype) != (tt.DType.BF16, tt.DType.F32):
        return None
    return b.reshape(cast.input, shape_of(value))


@rules.on(*_PRODUCTS)
def widened_matrix(b: Builder, op: tt.TtOp) -> SSAValue | None:
    narrow = {needs.name: source for needs, value in op.tensors() if (source := _before_widening(b, value))}
    return b.copy(op, **narrow, result_dtype=dtype_of(op.result)).result if narrow and len(op.operands) == 2 else None


@rules.on(tt.MultiplyOp)
def widened_factor(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    """Not a term of a sum, since ttnn adds mixed floats to 11 bits. A number or an activation would be rounded.

    A factor that is broadcast stays wide: a bfloat16 row times a bfloat16 matrix gives wrong float32 values.
    """
    if len(op.operands) != 2 or op.all_activations != op.activations:
        return None
    size = math.prod(shape_of(op.result))
    whole = {needs.name: value for needs, value in op.tensors() if math.prod(shape_of(value)) == size}
    narrow = {name: source for name, value in whole.items() if (source := _before_widening(b, value))}
    wide = {needs.name: b.cast(value, tt.DType.F32) for needs, value in op.tensors() if needs.name not in whole}
    return b.copy(op, **narrow, **wide, result_dtype=dtype_of(op.result)).result if narrow else None


def _can_give(op: tt.TtOp, dtype: str) -> bool:
    """Whether the op can write its result in `dtype`, with no other rounding than that of a cast."""
    if isinstance(op, tt.EqOp):
        return len(op.operands) == 2 and dtype == tt.DType.BF16
    if isinstance(op, _PRODUCTS):
        return dtype in tt.FLOATS
    is_narrowed = (dtype_of(op.result), dtype) == (tt.DType.F32, tt.DType.BF16)
    is_wide = any(dtype_of(value) == tt.DType.F32 for value in op.operands)
    return isinstance(op, tt.ArithmeticOp) and op.takes_result_dtype and is_narrowed and is_wide


@rules.on(tt.TypecastOp)
def cast_result(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    earlier = private_producer(op.input, tt.TtOp, op)
    if earlier is None or not _can_give(earlier, op.dtype):
        return None
    is_rounded_on_purpose = dtype_of(op.input) == tt.DType.BF16 and earlier.argument("result_dtype")
    return None if is_rounded_on_purpose else b.copy(earlier, result_dtype=op.dtype).result


@rules.on(tt.TypecastOp)
def round_before_selecting(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    """A cast moves up through a reshape or a `where`, towards the op that can take it in."""
    earlier = private_producer(op.input, tt.TtOp, op)
    if (dtype_of(op.input), op.dtype) != (tt.DType.F32, tt.DType.BF16):
        return None
    if isinstance(earlier, tt.ReshapeOp) and earlier.is_view:
        return b.reshape(b.cast(earlier.input, op.dtype), earlier.shape)
    if not isinstance(earlier, tt.WhereOp) or dtype_of(earlier.predicate) != op.dtype:
        return None
    choices: dict[str, Any] = {name: earlier.argument(name) for name in ("if_true", "if_false")}
    if not all(map(tt.is_ttnn, choices.values())):
        return None
    return b.copy(earlier, **{name: b.cast(value, op.dtype) for name, value in choices.items()}).result


@dataclass(frozen=True)
class FuseCasts(TrainingPass):
    """In training, let products and arithmetic do the casts between bfloat16 and float32 beside them."""

    name = "tt-fuse-casts"
    rules = rules
