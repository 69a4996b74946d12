"""Arithmetic, activations, comparisons, logic and casts."""

from __future__ import annotations

import struct
from functools import partial

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float, is_number, rank_of
from ttc.passes.aten_to_tt.lowering import Lowering, Operand, Unsupported, Value, lowers


def unary(kind: type[tt.TtOp], b: Lowering, x: Value, *numbers: float) -> Value:
    return b(kind, b.promote(x), *map(float, numbers))


def rounding(kind: type[tt.TtOp], b: Lowering, x: Value, *decimals: int) -> Value:
    return b(kind, x, *decimals) if is_float(b.dtype) or any(decimals) else x


def binary(kind: type[tt.TtOp], b: Lowering, x: Operand, y: Operand) -> Value:
    return b(kind, b.tensor(x), b.promote(y))


for _kind in (
    *(tt.AbsOp, tt.NegOp, tt.SignOp, tt.ReciprocalOp, tt.SqrtOp, tt.RsqrtOp, tt.ErfOp),
    *(tt.ExpOp, tt.Expm1Op, tt.LogOp, tt.Log1pOp, tt.Log2Op, tt.SinOp, tt.CosOp, tt.TanhOp),
    *(tt.ReluOp, tt.LeakyReluOp, tt.SigmoidOp, tt.SiluOp, tt.HardsigmoidOp, tt.HardswishOp, tt.HardtanhOp),
):
    lowers(_kind.ttnn)(partial(unary, _kind))

lowers("ceil")(partial(rounding, tt.CeilOp))
lowers("floor")(partial(rounding, tt.FloorOp))
lowers("trunc")(partial(rounding, tt.TruncOp))
lowers("round", "round.decimals")(partial(rounding, tt.RoundOp))

lowers("mul.Tensor", "mul.Scalar")(partial(binary, tt.MultiplyOp))
lowers("div.Tensor", "div.Scalar")(partial(binary, tt.DivideOp))
lowers("fmod.Tensor", "fmod.Scalar")(partial(binary, tt.FmodOp))
lowers("maximum")(partial(binary, tt.MaximumOp))
lowers("minimum")(partial(binary, tt.MinimumOp))


def _scaled(b: Lowering, x: Operand, factor: float) -> Operand:
    if factor == 1:
        return x
    return x * factor if isinstance(x, int | float) else binary(tt.MultiplyOp, b, x, factor)


@lowers("add.Tensor", "add.Scalar")
def add(b: Lowering, x: Operand, y: Operand, alpha: float) -> Value:
    return binary(tt.MaximumOp if b.gives_bool else tt.AddOp, b, x, _scaled(b, y, alpha))


@lowers("sub.Tensor", "sub.Scalar")
def sub(b: Lowering, x: Operand, y: Operand, alpha: float) -> Value:
    y = _scaled(b, y, alpha)
    return binary(tt.SubtractOp, b, x, y) if isinstance(x, SSAValue) else binary(tt.RsubOp, b, y, x)


@lowers("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
def remainder(b: Lowering, x: Operand, y: Operand) -> Value:
    if not is_float(b.dtype):
        return binary(tt.RemainderOp, b, x, b.tensor(y))
    divisor = b.tensor(y)
    left = binary(tt.FmodOp, b, x, divisor)
    wrong_sign = b(tt.LtOp, b(tt.MultiplyOp, left, b(tt.SignOp, divisor)), 0.0)
    return b(tt.WhereOp, wrong_sign, b(tt.AddOp, left, divisor), left)


@lowers("pow.Tensor_Scalar")
def power(b: Lowering, x: Value, exponent: float) -> Value:
    x = b.promote(x)
    if exponent == 2:
        return b(tt.MultiplyOp, x, x)
    # For a negative exponent, ttnn gives NaN at zero.
    magnitude = b(tt.PowOp, x, float(abs(exponent)))
    return b(tt.ReciprocalOp, magnitude) if exponent < 0 else magnitude


@lowers("clamp", "clamp.Tensor")
def clamp(b: Lowering, x: Value, low: Operand | None, high: Operand | None) -> Value:
    """ttnn.clamp gives wrong integers when a bound is left out."""
    x = x if low is None else binary(tt.MaximumOp, b, x, low)
    return x if high is None else binary(tt.MinimumOp, b, x, high)


@lowers("gelu")
def gelu(b: Lowering, x: Value, approximate: str) -> Value:
    return b(tt.GeluOp, x, variant="Tanh" if approximate == "tanh" else "Accurate")


@lowers("elu")
def elu(b: Lowering, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if input_scale != 1:
        raise Unsupported("ttnn.elu cannot scale its input")
    return b.tensor(_scaled(b, unary(tt.EluOp, b, x, alpha), scale))


@lowers("softplus")
def softplus(b: Lowering, x: Value, beta: float, threshold: float) -> Value:
    if b.has(tt.SoftplusOp):
        return unary(tt.SoftplusOp, b, x, beta, threshold)
    scaled = b.tensor(_scaled(b, x, beta))
    smooth = _scaled(b, b(tt.Log1pOp, b(tt.ExpOp, scaled)), 1 / beta)
    return b(tt.WhereOp, b(tt.GtOp, scaled, float(threshold)), x, smooth)


@lowers("mish")
def mish(b: Lowering, x: Value) -> Value:
    return b(tt.MishOp, x) if b.has(tt.MishOp) else b(tt.MultiplyOp, x, b(tt.TanhOp, softplus(b, x, 1, 20)))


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
_NARROW_RANGES = {"ui8": range(2**8), "i8": range(-(2**7), 2**7), "i16": range(-(2**15), 2**15)}
_FLOAT16_LIMIT = 65520  # From here on, float16 rounds to infinity.


def compare(kind: type[tt.TtOp], b: Lowering, x: Value, y: Operand) -> Value:
    dtype = _promoted_dtype(*b.source.arguments.values())
    if dtype == "f16" and not {"f16", "i1"}.issuperset(map(dtype_of, b.source.operands)):
        raise Unsupported("PyTorch rounds both sides to float16 first, which the device cannot")
    if dtype == "f16" and not isinstance(y, SSAValue):
        # PyTorch rounds the number to the tensor's dtype. So does ttnn, but it holds this tensor as float32.
        y = struct.unpack("e", struct.pack("e", y))[0] if abs(y) < _FLOAT16_LIMIT else y * float("inf")
    if dtype in _NARROW_RANGES and not isinstance(y, SSAValue) and y not in _NARROW_RANGES[dtype]:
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


@lowers("where.self")
def where(b: Lowering, condition: Value, x: Value, y: Value) -> Value:
    return b(tt.WhereOp, condition, b.promote(x), b.promote(y))


@lowers("_to_copy")
def cast(b: Lowering, x: Value, *_: object) -> Value:
    """Further float16 arithmetic hides that a cast to float16 does not round. Any other use would show it."""
    result = b.source.result
    used_as = {dtype_of(value) for use in result.uses for value in use.operation.results}
    if dtype_of(result) == "f16" and dtype_of(b.source.operands[0]) not in ("f16", "i1") and used_as - {"f16"}:
        raise Unsupported("the device cannot round to float16")
    return truth(b, x) if b.gives_bool else x


@lowers("copy")
def copy(b: Lowering, _: Value, source: Operand, non_blocking: bool) -> Value:
    if b.gives_bool:
        source = truth(b, source, 1) if isinstance(source, SSAValue) else bool(source)
    return b.expand(b.tensor(source), b.shape)
