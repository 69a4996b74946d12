"""Powers, rounded quotients and remainders, where ttnn's kernels need help at the edges."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import is_float
from ttc.passes.aten_to_tt.elementwise import binary, unary
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Operand, Unsupported, Value, lowers

_MOST_PRODUCTS = 4  # Up to this exponent, multiplying floats is no slower than ttnn.pow.


def _is_finite(b: Lowering, x: Value) -> Value:
    return b(tt.LtOp, b(tt.AbsOp, x), math.inf)


@lowers("div.Tensor_mode", "div.Scalar_mode")
def divide(b: Lowering, x: Operand, y: Operand, rounding: str | None) -> Value:
    if not is_float(b.dtype):
        return b(tt.DivOp, b.tensor(x), b.tensor(y), rounding_mode=rounding)
    if rounding == "floor":
        raise Unsupported("the floor of a quotient of floats must be decomposed first")
    quotient = binary(tt.DivideOp, b, x, y)
    return b(tt.TruncOp, quotient) if rounding else quotient


@lowers("fmod.Tensor", "fmod.Scalar")
def fmod(b: Lowering, x: Operand, y: Operand) -> Value:
    """Mend two cases: ttnn gives NaN for an infinite divisor, and zero for equal operands that are not finite."""
    dividend, divisor = b.tensor(x), b.tensor(y)
    rest = b(tt.FmodOp, dividend, divisor)
    if not is_float(b.dtype) or (isinstance(y, int | float) and math.isfinite(y)):
        return rest
    rest = b(tt.WhereOp, b(tt.IsinfOp, divisor), dividend, rest)
    return b(tt.WhereOp, _is_finite(b, dividend), rest, math.nan)


@lowers("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
def remainder(b: Lowering, x: Operand, y: Operand) -> Value:
    """For floats it is `fmod`, moved to the divisor's sign, since ttnn.remainder makes -7 of 21 % -7."""
    if not is_float(b.dtype):
        return binary(tt.RemainderOp, b, x, b.tensor(y))
    divisor, rest = b.tensor(y), fmod(b, x, y)
    wrong_sign = b(tt.LtOp, b(tt.MultiplyOp, rest, b(tt.SignOp, divisor)), 0.0)
    return b(tt.WhereOp, wrong_sign, b(tt.AddOp, rest, divisor), rest)


def _by_squaring(b: Lowering, x: Value, exponent: int) -> Value:
    if exponent == 0:
        return b.full(b.shape, 1, b.dtype)
    if exponent == 1:
        return x
    half = _by_squaring(b, x, exponent // 2)
    square = b(tt.MultiplyOp, half, half)
    return b(tt.MultiplyOp, square, x) if exponent % 2 else square


@lowers("pow.Tensor_Scalar")
def power(b: Lowering, x: Value, exponent: float | Number) -> Value:
    x = b.promote(x)
    if isinstance(exponent, Number) or not math.isfinite(exponent):
        return power_of_tensors(b, x, exponent)
    if exponent == -0.5:
        return b(tt.RsqrtOp, x)
    if exponent < 0:  # ttnn.pow would give NaN at zero.
        return unary(tt.ReciprocalOp, b, power(b, x, -exponent))
    if exponent == 0.5:
        return b(tt.SqrtOp, x)
    if exponent == int(exponent) and (exponent <= _MOST_PRODUCTS or not is_float(b.dtype)):
        return _by_squaring(b, x, int(exponent))
    # ttnn.pow is wrong for a NaN (tt-metal#52593) and for an infinity. Each is its own power, but for its sign.
    limit = x if exponent % 2 == 1 else b(tt.AbsOp, x)
    return b(tt.WhereOp, _is_finite(b, x), b(tt.PowOp, x, float(exponent)), limit)


@lowers("pow.Tensor_Tensor", "pow.Scalar")
def power_of_tensors(b: Lowering, base: Operand, exponent: Operand | Number) -> Value:
    """ttnn.pow is wrong for a NaN (tt-metal#52593) and for an infinity. There, exp(y * log|x|) gives the limit."""
    wide = b.widest_float if is_float(b.dtype) else b.dtype
    x, y = (b.expand(b.tensor(given, wide), b.shape) for given in (base, exponent))
    magnitude = b(tt.AbsOp, x)
    finite = b(tt.LogicalAndOp, b(tt.LtOp, magnitude, math.inf), _is_finite(b, y))
    limit = b(tt.ExpOp, b(tt.MultiplyOp, y, b(tt.LogOp, magnitude)))
    negative_base = b(tt.LtOp, x, 0)
    odd_exponent = b(tt.EqOp, b(tt.AbsOp, b(tt.FmodOp, y, 2.0)), 1)
    limit = b(tt.WhereOp, b(tt.LogicalAndOp, negative_base, odd_exponent), b(tt.NegOp, limit), limit)
    is_one = b(tt.LogicalOrOp, b(tt.EqOp, y, 0), b(tt.EqOp, magnitude, 1))
    limit = b(tt.WhereOp, is_one, 1.0, limit)
    return b(tt.WhereOp, finite, b(tt.PowOp, x, y), limit)
