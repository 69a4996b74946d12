"""Arithmetic, activations and casts."""

from __future__ import annotations

import math
from functools import partial

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float
from ttc.passes.aten_to_tt.logic import as_bool
from ttc.passes.aten_to_tt.lowering import Lowering, Operand, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.narrow_integers import NARROW_RANGES

# These kernels give a number for a NaN (hardtanh: tt-metal#51470).
_LOSE_NAN = (tt.ReciprocalOp, tt.ErfOp, tt.ReluOp, tt.EluOp, tt.SigmoidOp, tt.HardsigmoidOp, tt.HardtanhOp)


def _follows_a_product(x: Value, depth: int = 8) -> bool:
    """Whether the chain of first operands from `x` reaches a matmul or a convolution, or is too long to tell."""
    if depth == 0:
        return True
    op = x.owner
    if not isinstance(op, tt.TtOp) or not op.operands:
        return False
    return isinstance(op, tt.LinearOp | tt.MatmulOp | tt.ConvolutionOp) or _follows_a_product(op.operands[0], depth - 1)


def unary(kind: type[tt.TtOp], b: Lowering, x: Value, *numbers: float) -> Value:
    """In float32, a NaN that the kernel loses is put back. An activation is not guarded, so that it can be fused."""
    x = b.promote(x)
    result = b(kind, x, *map(float, numbers))
    if issubclass(kind, _LOSE_NAN) and b.dtype == tt.DType.F32 and not _follows_a_product(x):
        return b(tt.WhereOp, b(tt.IsnanOp, x), math.nan, result)
    return result


def rounding(kind: type[tt.TtOp], b: Lowering, x: Value, *decimals: int) -> Value:
    """Rounding an integer to a whole number changes nothing."""
    return b(kind, x, *decimals) if is_float(b.dtype) or any(decimals) else x


def binary(kind: type[tt.TtOp], b: Lowering, x: Operand, y: Operand) -> Value:
    return b(kind, b.tensor(x), b.promote(y))


for _kind in (
    *(tt.AbsOp, tt.NegOp, tt.ReciprocalOp, tt.SqrtOp, tt.RsqrtOp, tt.ErfOp),
    *(tt.ExpOp, tt.Expm1Op, tt.LogOp, tt.Log1pOp, tt.Log2Op, tt.SinOp, tt.CosOp, tt.TanhOp),
    *(tt.TanOp, tt.AsinOp, tt.AcosOp, tt.AtanOp, tt.SinhOp, tt.CoshOp, tt.AsinhOp, tt.AcoshOp, tt.AtanhOp),
    *(tt.Log10Op, tt.Exp2Op),
    *(tt.ReluOp, tt.LeakyReluOp, tt.SigmoidOp, tt.SiluOp, tt.HardsigmoidOp, tt.HardswishOp),
):
    lowers(_kind.ttnn)(partial(unary, _kind))

lowers("ceil")(partial(rounding, tt.CeilOp))
lowers("floor")(partial(rounding, tt.FloorOp))
lowers("trunc")(partial(rounding, tt.TruncOp))
lowers("round", "round.decimals")(partial(rounding, tt.RoundOp))

lowers("div.Tensor", "div.Scalar")(partial(binary, tt.DivideOp))
lowers("atan2")(partial(binary, tt.Atan2Op))


@lowers("mul.Tensor", "mul.Scalar")
def multiply(b: Lowering, x: Operand, y: Operand) -> Value:
    """A product with the number zero is taken in float32: in bfloat16, zero times infinity is zero (tt-metal#52141)."""
    if isinstance(y, int | float) and y == 0 and is_float(b.dtype):
        return b(tt.MultiplyOp, b.tensor(x, b.widest_float), float(y))
    return binary(tt.MultiplyOp, b, x, y)


def extreme(kind: type[tt.TtOp], b: Lowering, x: Value, y: Operand) -> Value:
    """A NaN must win, but ttnn takes it for the largest or the smallest number, by its sign (tt-metal#51470)."""
    result = binary(kind, b, x, y)
    if b.gives_bool or not is_float(b.dtype):
        return result
    for given in (x, y):
        if isinstance(given, SSAValue) and is_float(dtype_of(given)):
            result = b(tt.WhereOp, b.promote(b.is_nan(given)), math.nan, result)
        elif isinstance(given, float) and math.isnan(given):
            result = b.full(b.shape, given, b.dtype)
    return result


lowers("maximum")(partial(extreme, tt.MaximumOp))
lowers("minimum")(partial(extreme, tt.MinimumOp))


@lowers("sign")
def sign(b: Lowering, x: Value) -> Value:
    """Two comparisons, since ttnn.sign takes no integers, and gives 1 for a NaN (tt-metal#55827)."""
    return b(tt.SubtractOp, b(tt.GtOp, x, 0), b(tt.LtOp, x, 0))


@lowers("hardtanh")
def hardtanh(b: Lowering, x: Value, low: float, high: float) -> Value:
    return unary(tt.HardtanhOp, b, x, low, high) if is_float(b.dtype) else clamp(b, x, low, high)


def _scaled(b: Lowering, x: Operand, factor: float) -> Operand:
    if factor == 1:
        return x
    return x * factor if isinstance(x, int | float) else multiply(b, x, factor)


@lowers("add.Tensor", "add.Scalar")
def add(b: Lowering, x: Operand, y: Operand, alpha: float) -> Value:
    """The sum of two bools is their `or`, which for zeros and ones is the maximum."""
    return binary(tt.MaximumOp if b.gives_bool else tt.AddOp, b, x, _scaled(b, y, alpha))


@lowers("sub.Tensor", "sub.Scalar")
def sub(b: Lowering, x: Operand, y: Operand, alpha: float) -> Value:
    y = _scaled(b, y, alpha)
    return binary(tt.SubtractOp, b, x, y) if isinstance(x, SSAValue) else binary(tt.RsubOp, b, y, x)


@lowers("clamp", "clamp.Tensor")
def clamp(b: Lowering, x: Value, low: Operand | None, high: Operand | None) -> Value:
    """Without one of its bounds, ttnn.clamp gives wrong integers, and makes an infinity finite (tt-metal#51498)."""
    x = x if low is None else extreme(tt.MaximumOp, b, x, low)
    return x if high is None else extreme(tt.MinimumOp, b, x, high)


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
    if b.has(tt.MishOp):
        return b(tt.MishOp, x)
    return b(tt.MultiplyOp, x, b(tt.TanhOp, softplus(b, x, beta=1, threshold=20)))


@lowers("where.self")
def where(b: Lowering, condition: Value, x: Value, y: Value) -> Value:
    return b(tt.WhereOp, condition, b.promote(x), b.promote(y))


@lowers("_to_copy")
def cast(b: Lowering, x: Value, *_: object) -> Value:
    """Conversion casts every result to its device dtype, so this handles only the dtypes that the device lacks."""
    result = b.source.result
    given, wanted = dtype_of(b.source.operands[0]), dtype_of(result)
    # float16 is held as float32, so a cast to it does not round. That may pass only if all its users give float16 too.
    later_dtypes = {dtype_of(value) for use in result.uses for value in use.operation.results}
    if wanted == "f16" and given not in ("f16", "i1") and later_dtypes - {"f16"}:
        raise Unsupported("the device cannot round to float16")
    if bounds := NARROW_RANGES.get(wanted):  # A narrow integer wraps around.
        above_lowest = b(tt.SubtractOp, b.promote(x), bounds.start)
        return b(tt.AddOp, b(tt.RemainderOp, above_lowest, b.tensor(len(bounds))), bounds.start)
    if b.gives_bool:
        return as_bool(b, x)
    return x if is_float(wanted) else b.unrounded(x)


@lowers("copy")
def copy(b: Lowering, _: Value, source: Operand, non_blocking: bool) -> Value:
    if b.gives_bool:
        source = as_bool(b, source, position=1) if isinstance(source, SSAValue) else bool(source)
    return b.expand(b.tensor(source), b.shape)
