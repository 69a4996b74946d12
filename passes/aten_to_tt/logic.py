"""Comparisons, tests, logic and bits."""

from __future__ import annotations

import math
import struct
from functools import partial

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, is_number, rank_of
from ttc.passes.aten_to_tt.lowering import Lowering, Operand, Unsupported, Value, lowers


def _promoted_dtype(x: Value, y: Operand) -> str:
    """PyTorch's rule, as far as it decides a device dtype.

    A float beats an integer, which beats a bool. Within a kind, a tensor with dimensions beats one without,
    which beats a number.
    """

    def strength(dtype: str, priority: int) -> tuple[int, int]:
        return (2 if is_float(dtype) else int(dtype != "i1"), priority)

    if not isinstance(y, SSAValue):
        other = (_NUMBER_DTYPES[type(y)], 0)
    else:
        other = (dtype_of(y).replace("f64", "f32"), 0) if is_number(y) else (dtype_of(y), 1 + (rank_of(y) > 0))
    first = (dtype_of(x), 1 + (rank_of(x) > 0))
    if strength(*first) == strength(*other) and is_float(first[0]) and first[0] != other[0]:
        return "f32"
    return max(first, other, key=lambda candidate: strength(*candidate))[0]


_NUMBER_DTYPES = {bool: "i1", int: "i64", float: "f32", complex: "complex<f32>"}
NARROW_RANGES = {"ui8": range(2**8), "i8": range(-(2**7), 2**7), "i16": range(-(2**15), 2**15)}
_FLOAT16_LIMIT = 65520  # From here on, float16 rounds to infinity.


def compare(kind: type[tt.TtOp], b: Lowering, x: Value, y: Operand) -> Value:
    if len(set(b.source.operands)) < len(b.source.operands):  # It is a test for NaN.
        return b(kind, *[b.with_nans(x)] * 2)
    if isinstance(y, float) and math.isinf(y) and is_float(dtype_of(x)):
        return b(kind, b.with_nans(x), y)
    dtype = _promoted_dtype(*b.source.arguments.values())
    if dtype == "f16" and not {"f16", "i1"}.issuperset(map(dtype_of, b.source.operands)):
        raise Unsupported("PyTorch rounds both sides to float16 first, which the device cannot")
    if dtype == "f16" and not isinstance(y, SSAValue):
        # PyTorch rounds the number to the tensor's dtype. So does ttnn, but it holds this tensor as float32.
        y = struct.unpack("e", struct.pack("e", y))[0] if abs(y) < _FLOAT16_LIMIT else y * float("inf")
    if dtype in NARROW_RANGES and not isinstance(y, SSAValue) and y not in NARROW_RANGES[dtype]:
        raise Unsupported(f"PyTorch wraps {y} around to fit the tensor's dtype")
    has_integers = any(dtype_of(operand) == tt.DType.I32 for operand in (x, y) if isinstance(operand, SSAValue))
    common = tt.DType.F32 if has_integers and dtype == "f32" else b.storage(dtype)  # Whatever the precision.
    return b(kind, b.promote(x, common), b.promote(y, common))


for _test in (tt.EqOp, tt.NeOp, tt.LtOp, tt.LeOp, tt.GtOp, tt.GeOp):
    lowers(f"{_test.ttnn}.Tensor", f"{_test.ttnn}.Scalar")(partial(compare, _test))


def truth(b: Lowering, x: Value, position: int = 0) -> Value:
    """The op's operand number `position` as a bool."""
    return x if dtype_of(b.source.operands[position]) == "i1" else b.cast(b(tt.NeOp, x, 0), tt.DType.BF16)


def logical(kind: type[tt.TtOp], b: Lowering, *operands: Value) -> Value:
    return b(kind, *(truth(b, x, position) for position, x in enumerate(operands)))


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
    if is_float(dtype_of(x)):
        return b(kind, b.with_nans(x))
    return b(tt.LtOp, x, 0) if kind is tt.SignbitOp else b.full(b.shape, 0, b.dtype)


def shift_left(b: Lowering, x: Operand, count: Operand, *_: object) -> Value:
    """An int64 is multiplied instead, so that the devices that notice an overflow do."""
    if dtype_of(b.source.result) == "i32":
        return b(tt.BitwiseLeftShiftOp, b.tensor(x), b.tensor(count))
    half = b(tt.BitwiseRightShiftOp, places := b(tt.MinimumOp, b.tensor(count), 60), b.tensor(1))
    x = b.tensor(x)
    for part in (half, b(tt.SubtractOp, places, half)):
        x = b(tt.MultiplyOp, x, b(tt.BitwiseLeftShiftOp, b.tensor(1), part))
    return x


def shift_right(b: Lowering, x: Operand, count: Operand, *_: object) -> Value:
    """Past 31 places, ttnn loses the sign."""
    places = b(tt.MinimumOp, b.tensor(count), 31) if not isinstance(count, int) else b.tensor(min(count, 31))
    return b(tt.BitwiseRightShiftOp, b.tensor(x), places)


for _kind in (tt.IsnanOp, tt.IsinfOp, tt.SignbitOp):
    lowers(_kind.ttnn)(partial(classify, _kind))

for _side, _shift in (("left", shift_left), ("right", shift_right)):
    lowers(*(f"bitwise_{_side}_shift.{form}" for form in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")))(_shift)
    lowers(f"__{_side[0]}shift__.Tensor", f"__{_side[0]}shift__.Scalar")(_shift)
