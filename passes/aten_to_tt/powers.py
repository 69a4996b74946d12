"""Powers, rounded quotients and remainders, where ttnn's kernels need help at the edges."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import is_float
from ttc.passes.aten_to_tt.elementwise import binary, unary
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Operand, Unsupported, Value, lowers

_MOST_PRODUCTS = 4  # Up to this exponent, multiplying floats is no slower than ttnn.pow.


@lowers("div.Tensor_mode", "div.Scalar_mode")
def divide(b: Lowering, x: Operand, y: Operand, rounding: str | None) -> Value:
    if not is_float(b.dtype):
        return b(tt.DivOp, b.tensor(x), b.tensor(y), rounding_mode=rounding)
    if rounding == "floor":
        raise Unsupported("the floor of a quotient of floats must be decomposed first")
    return b(tt.TruncOp, binary(tt.DivideOp, b, x, y)) if rounding else binary(tt.DivideOp, b, x, y)


@lowers("fmod.Tensor", "fmod.Scalar")
def fmod(b: Lowering, x: Operand, y: Operand) -> Value:
    """ttnn gives NaN for an infinite divisor, and zero for equal operands that are not finite."""
    dividend, divisor = b.tensor(x), b.tensor(y)
    left = b(tt.FmodOp, dividend, divisor)
    if not is_float(b.dtype) or (isinstance(y, int | float) and math.isfinite(y)):
        return left
    left = b(tt.WhereOp, b(tt.IsinfOp, divisor), dividend, left)
    return b(tt.WhereOp, b(tt.LtOp, b(tt.AbsOp, dividend), math.inf), left, math.nan)


@lowers("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
def remainder(b: Lowering, x: Operand, y: Operand) -> Value:
    if not is_float(b.dtype):
        return binary(tt.RemainderOp, b, x, b.tensor(y))
    divisor, left = b.tensor(y), fmod(b, x, y)
    wrong_sign = b(tt.LtOp, b(tt.MultiplyOp, left, b(tt.SignOp, divisor)), 0.0)
    return b(tt.WhereOp, wrong_sign, b(tt.AddOp, left, divisor), left)


def _by_squaring(b: Lowering, x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent else b.full(b.shape, 1, b.dtype)
    half = _by_squaring(b, x, exponent // 2)
    square = b(tt.MultiplyOp, half, half)
    return b(tt.MultiplyOp, square, x) if exponent % 2 else square


@lowers("pow.Tensor_Scalar")
def power(b: Lowering, x: Value, exponent: float | Number) -> Value:
    x = b.promote(x)
    if isinstance(exponent, Number) or not math.isfinite(exponent):
        return power_of_tensors(b, x, exponent)
    if exponent < 0:  # ttnn would give NaN at zero.
        return b(tt.RsqrtOp, x) if exponent == -0.5 else unary(tt.ReciprocalOp, b, power(b, x, -exponent))
    if exponent == 0.5:
        return b(tt.SqrtOp, x)
    if exponent == int(exponent) and (exponent <= _MOST_PRODUCTS or not is_float(b.dtype)):
        return _by_squaring(b, x, int(exponent))
    unbounded = x if exponent % 2 == 1 else b(tt.AbsOp, x)
    return b(tt.WhereOp, b(tt.LtOp, b(tt.AbsOp, x), math.inf), b(tt.PowOp, x, float(exponent)), unbounded)


@lowers("pow.Tensor_Tensor", "pow.Scalar")
def power_of_tensors(b: Lowering, base: Operand, exponent: Operand | Number) -> Value:
    """ttnn.pow serves where both are finite. Elsewhere a logarithm gives the limit."""
    wide = b.widest_float if is_float(b.dtype) else b.dtype
    x, y = (b.expand(b.tensor(given, wide), b.shape) for given in (base, exponent))
    size = b(tt.AbsOp, x)
    finite = b(tt.LogicalAndOp, b(tt.LtOp, size, math.inf), b(tt.LtOp, b(tt.AbsOp, y), math.inf))
    limit = b(tt.ExpOp, b(tt.MultiplyOp, y, b(tt.LogOp, size)))
    flips = b(tt.LogicalAndOp, b(tt.LtOp, x, 0), b(tt.EqOp, b(tt.AbsOp, b(tt.FmodOp, y, 2.0)), 1))
    limit = b(tt.WhereOp, flips, b(tt.NegOp, limit), limit)
    limit = b(tt.WhereOp, b(tt.LogicalOrOp, b(tt.EqOp, y, 0), b(tt.EqOp, size, 1)), 1.0, limit)
    return b(tt.WhereOp, finite, b(tt.PowOp, x, y), limit)
