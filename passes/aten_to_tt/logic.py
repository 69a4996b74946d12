"""Comparisons, tests, logic and bits."""

from __future__ import annotations

import math
import struct
from functools import partial

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, is_number, rank_of
from ttc.passes.aten_to_tt.lowering import Lowering, Operand, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.narrow_integers import NARROW_RANGES, fits, wrapped

_NUMBER_DTYPES = {bool: "i1", int: "i64", float: "f32", complex: "complex<f32>"}
_FLOAT16_LIMIT = 65520  # From here on, float16 rounds to infinity.


def _dtype_of_operand(x: Operand) -> str:
    if not isinstance(x, SSAValue):
        return _NUMBER_DTYPES[type(x)]
    if is_number(x) and dtype_of(x) == "f64":  # A Python float counts as the default dtype.
        return "f32"
    return dtype_of(x)


def _promotion_priority(x: Operand) -> tuple[bool, bool, bool, bool]:
    """A float beats an integer, which beats a bool. Then a tensor beats a number, and dimensions beat none."""
    dtype = _dtype_of_operand(x)
    is_tensor = isinstance(x, SSAValue) and not is_number(x)
    has_dimensions = isinstance(x, SSAValue) and is_tensor and rank_of(x) > 0
    return is_float(dtype), dtype != "i1", is_tensor, has_dimensions


def _promoted_dtype(x: Value, y: Operand) -> str:
    """The dtype in which PyTorch compares two operands, as exactly as is needed to choose the device's."""
    first, second = _dtype_of_operand(x), _dtype_of_operand(y)
    if _promotion_priority(x) == _promotion_priority(y) and is_float(first) and first != second:
        return "f32"
    return _dtype_of_operand(max(x, y, key=_promotion_priority))


def _round_to_float16(number: float) -> float:
    if abs(number) < _FLOAT16_LIMIT:
        return float(struct.unpack("e", struct.pack("e", number))[0])
    return number * math.inf


def compare(kind: type[tt.TtOp], b: Lowering, x: Value, y: Operand) -> Value:
    """Compare in the dtype that PyTorch promotes both sides to."""
    # `x != x` tests for NaN, and `x == inf` must not take a NaN for an infinity, as bfloat16 would (tt-metal#51557).
    compares_with_itself = len(set(b.source.operands)) < len(b.source.operands)
    if compares_with_itself:
        x = b.with_nans(x)
        return b(kind, x, x)
    if isinstance(y, float) and math.isinf(y) and is_float(dtype_of(x)):
        return b(kind, b.with_nans(x), y)
    dtype = _promoted_dtype(*b.source.arguments.values())
    if dtype == "f16" and not {"f16", "i1"}.issuperset(map(dtype_of, b.source.operands)):
        raise Unsupported("PyTorch rounds both sides to float16 first, which the device cannot")
    if dtype == "f16" and not isinstance(y, SSAValue):
        # PyTorch rounds the number to the tensor's dtype. So does ttnn, but it holds this tensor as float32.
        y = _round_to_float16(y)
    if dtype in NARROW_RANGES and not isinstance(y, SSAValue) and y not in NARROW_RANGES[dtype]:
        raise Unsupported(f"PyTorch wraps {y} around to fit the tensor's dtype")
    if dtype in NARROW_RANGES and isinstance(y, SSAValue) and bool(rank_of(x)) != bool(rank_of(y)):
        # PyTorch casts a tensor of rank 0 to the other's dtype.
        pairs = zip((x, y), b.source.operands, strict=True)
        x, y = (held if fits(dtype_of(given), dtype) else wrapped(b, held, dtype) for held, given in pairs)
    has_integers = any(dtype_of(operand) == tt.DType.I32 for operand in (x, y) if isinstance(operand, SSAValue))
    # bfloat16 would make neighbouring integers equal, so they meet floats in float32 at any precision.
    common = tt.DType.F32 if has_integers and dtype == "f32" else b.storage(dtype)
    return b(kind, b.promote(x, common), b.promote(y, common))


for _test in (tt.EqOp, tt.NeOp, tt.LtOp, tt.LeOp, tt.GtOp, tt.GeOp):
    lowers(f"{_test.ttnn}.Tensor", f"{_test.ttnn}.Scalar")(partial(compare, _test))


def as_bool(b: Lowering, x: Value, position: int = 0) -> Value:
    """`x != 0`, where `x` holds the aten op's operand at `position`. Only that operand's type shows if it is a bool."""
    return x if dtype_of(b.source.operands[position]) == "i1" else b.cast(b(tt.NeOp, x, 0), tt.DType.BF16)


def logical(kind: type[tt.TtOp], b: Lowering, *operands: Value) -> Value:
    return b(kind, *(as_bool(b, x, position) for position, x in enumerate(operands)))


def bitwise(on_bools: type[tt.TtOp], on_integers: type[tt.TtOp], b: Lowering, *operands: Operand) -> Value:
    return b(on_bools if b.gives_bool else on_integers, *map(b.tensor, operands))


lowers("logical_not")(partial(logical, tt.LogicalNotOp))
lowers("logical_and")(partial(logical, tt.LogicalAndOp))
lowers("logical_or")(partial(logical, tt.LogicalOrOp))
lowers("logical_xor")(partial(logical, tt.NeOp))
lowers("bitwise_not")(partial(bitwise, tt.LogicalNotOp, tt.BitwiseNotOp))
lowers("bitwise_and.Tensor", "bitwise_and.Scalar")(partial(bitwise, tt.LogicalAndOp, tt.BitwiseAndOp))
lowers("bitwise_or.Tensor", "bitwise_or.Scalar")(partial(bitwise, tt.LogicalOrOp, tt.BitwiseOrOp))
lowers("bitwise_xor.Tensor", "bitwise_xor.Scalar")(partial(bitwise, tt.NeOp, tt.BitwiseXorOp))


def classify(kind: type[tt.TtOp], b: Lowering, x: Value) -> Value:
    """`isnan`, `isinf` or `signbit`. An integer is always finite."""
    if is_float(dtype_of(x)):
        return b(kind, b.with_nans(x))
    return b(tt.LtOp, x, 0) if kind is tt.SignbitOp else b.full(b.shape, 0, b.dtype)


def shift_left(b: Lowering, x: Operand, count: Operand, *_: object) -> Value:
    """A shift drops the bits beyond 32 in silence. So an int64 is multiplied, where the CPU devices see an overflow."""
    if dtype_of(b.source.result) != "i64":
        return b(tt.BitwiseLeftShiftOp, b.tensor(x), b.tensor(count))
    places = b(tt.MinimumOp, b.tensor(count), 60)  # In two halves, so that each power of two fits int32.
    half = b(tt.BitwiseRightShiftOp, places, b.tensor(1))
    x = b.tensor(x)
    for part in (half, b(tt.SubtractOp, places, half)):
        x = b(tt.MultiplyOp, x, b(tt.BitwiseLeftShiftOp, b.tensor(1), part))
    return x


def shift_right(b: Lowering, x: Operand, count: Operand, *_: object) -> Value:
    """Shift by 31 places at most, since ttnn loses the sign beyond that (tt-metal#55332)."""
    places = b.tensor(min(count, 31)) if isinstance(count, int) else b(tt.MinimumOp, b.tensor(count), 31)
    return b(tt.BitwiseRightShiftOp, b.tensor(x), places)


for _kind in (tt.IsnanOp, tt.IsinfOp, tt.SignbitOp):
    lowers(_kind.ttnn)(partial(classify, _kind))

for _form in ("Tensor", "Tensor_Scalar", "Scalar_Tensor"):
    lowers(f"bitwise_left_shift.{_form}")(shift_left)
    lowers(f"bitwise_right_shift.{_form}")(shift_right)
lowers("__lshift__.Tensor", "__lshift__.Scalar")(shift_left)
lowers("__rshift__.Tensor", "__rshift__.Scalar")(shift_right)
