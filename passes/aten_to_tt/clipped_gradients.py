"""The gradients of the activations that are made of pieces, such as ReLU and hardswish.

They only select and scale, so they need none of the casts to float32 that PyTorch's formulas have.
"""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers

_BFLOAT16_BITS = 8


def _compare(kind: type[tt.TtOp], b: Lowering, x: Value, bound: float) -> Value:
    """ttnn rounds the bound to the dtype of `x`, which would move it past some values."""
    is_bfloat16 = (math.frexp(bound)[0] * 2**_BFLOAT16_BITS).is_integer()
    return b.cast(b(kind, x if is_bfloat16 else b.cast(x, b.widest_float), float(bound)), b.dtype)


@lowers("threshold_backward")
def threshold(b: Lowering, gradient: Value, x: Value, bound: float) -> Value:
    """ReLU's is one product in bfloat16, where zero times anything is zero."""
    if bound == 0 and dtype_of(x) == b.dtype == tt.DType.BF16:
        return b(tt.MultiplyOp, b.promote(gradient), x, input_tensor_b_activations=["gtz"])
    return b(tt.WhereOp, _compare(tt.LeOp, b, x, bound), b.promote(0), b.promote(gradient))


@lowers("hardtanh_backward")
def hardtanh(b: Lowering, gradient: Value, x: Value, low: float, high: float) -> Value:
    below_high = b(tt.WhereOp, _compare(tt.GeOp, b, x, high), 0.0, b.promote(gradient))
    return b(tt.WhereOp, _compare(tt.LeOp, b, x, low), 0.0, below_high)


@lowers("hardsigmoid_backward")
def hardsigmoid(b: Lowering, gradient: Value, x: Value) -> Value:
    return b(tt.WhereOp, _compare(tt.LtOp, b, b(tt.AbsOp, x), 3), b(tt.DivideOp, b.promote(gradient), 6.0), 0.0)


@lowers("hardswish_backward")
def hardswish(b: Lowering, gradient: Value, x: Value) -> Value:
    gradient, x = b.promote(gradient), b.promote(x)
    curved = b.add_product(b(tt.MultiplyOp, gradient, 0.5), gradient, x, value=1 / 3)
    unless_low = b(tt.WhereOp, _compare(tt.LtOp, b, x, 3), curved, gradient)
    return b(tt.WhereOp, _compare(tt.LeOp, b, x, -3), 0.0, unless_low)
