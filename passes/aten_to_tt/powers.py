"""Powers, rounded quotients and remainders, where ttnn's kernels need help at the edges."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import is_float
from ttc.passes.aten_to_tt.elementwise import binary, unary
from ttc.passes.aten_to_tt.lowering import BFLOAT16_MAX, Lowering, Number, Operand, Unsupported, Value, lowers

_MOST_PRODUCTS = 4  # Up to this exponent, multiplying floats is no slower than ttnn.pow.
_DIGITS = 3  # Of 8 bits each. Past a quotient of 2**24, the dividend's own last bit outweighs the divisor.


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


def _exact_fmod(b: Lowering, x: Value, y: Value) -> Value:
    """The kernel rounds `x - trunc(x / y) * y`, and so makes 0 of 1 % 0.1.

    Long division needs no rounding: a digit of 8 bits, times the first 8 or the last 16 bits of `y`, fits a float32.
    """

    def first_bits(value: Value) -> Value:
        return b.cast(b.cast(value, tt.DType.BF16), tt.DType.F32)

    rest, high = x, first_bits(y)
    low = b(tt.SubtractOp, y, high)
    for _ in range(_DIGITS):
        digit = first_bits(b(tt.TruncOp, b(tt.DivideOp, rest, y)))
        for part in (high, low):
            rest = b(tt.SubtractOp, rest, b(tt.MultiplyOp, digit, part))
    rest, sign = b(tt.WhereOp, _is_finite(b, rest), b(tt.FmodOp, rest, y), math.nan), b(tt.SignOp, x)
    overshot = b(tt.LtOp, b(tt.MultiplyOp, rest, sign), 0.0)
    return b(tt.WhereOp, overshot, b(tt.AddOp, rest, b(tt.MultiplyOp, b(tt.AbsOp, y), sign)), rest)


@lowers("fmod.Tensor", "fmod.Scalar")
def fmod(b: Lowering, x: Operand, y: Operand) -> Value:
    """Mend two cases: a divisor beyond bfloat16's range gives NaN, and equal operands that are not finite give zero."""
    dividend, divisor = b.tensor(x), b.tensor(y)
    by_power_of_two = isinstance(y, int | float) and abs(math.frexp(y)[0]) == 0.5
    if b.dtype == tt.DType.F32 and not by_power_of_two:
        rest = _exact_fmod(b, dividend, divisor)
    else:
        rest = b(tt.FmodOp, dividend, divisor)
    if not is_float(b.dtype) or (isinstance(y, int | float) and abs(y) <= BFLOAT16_MAX):
        return rest
    rest = b(tt.WhereOp, b(tt.GtOp, b(tt.AbsOp, divisor), BFLOAT16_MAX), dividend, rest)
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
