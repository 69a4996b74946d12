"""Result types of the elementwise ops, whose operands broadcast."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.promotion import promoted, promoted_to_float, real_part
from ttc.dialects.aten.result_types.rule import BOOL, INDEX, Expected, like, result_of
from ttc.dialects.tensors import Shape, broadcast, dtype_of, shape_of


def _broadcast(*operands: Any) -> Shape:
    shapes = [shape_of(x) for x in operands if isinstance(x, SSAValue)]
    return shapes[0] if len(shapes) == 1 else broadcast(*shapes)


def _with_tensor_or_scalar(*names: str) -> list[str]:
    return [f"{name}.{overload}" for name in names for overload in ("Tensor", "Scalar")]


@result_of("neg", "sign", "ceil", "floor", "trunc", "round", "round.decimals", "bitwise_not")
@result_of("relu", "leaky_relu", "elu", "gelu", "silu", "mish", "softplus", "hardtanh", "hardsigmoid", "hardswish")
def same_type(x: SSAValue, *_: Any) -> Expected:
    return like(x)


@result_of("abs")
def magnitude(x: SSAValue) -> Expected:
    return Expected(shape_of(x), (real_part(dtype_of(x)),))


@result_of("reciprocal", "sqrt", "rsqrt", "erf", "sigmoid", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10")
@result_of("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
@result_of("atan2", "div.Tensor", "div.Scalar")
def floating(*operands: Any) -> Expected:
    return Expected(_broadcast(*operands), promoted_to_float(*operands))


@result_of(*_with_tensor_or_scalar("eq", "ne", "lt", "le", "gt", "ge"))
@result_of("logical_not", "logical_and", "logical_or", "logical_xor", "isnan", "isinf", "signbit")
def predicate(*operands: Any) -> Expected:
    return Expected(_broadcast(*operands), BOOL)


@result_of(*_with_tensor_or_scalar("add", "sub", "mul", "fmod", "remainder"), "remainder.Scalar_Tensor")
@result_of(*_with_tensor_or_scalar("bitwise_and", "bitwise_or", "bitwise_xor", "__lshift__", "__rshift__"))
@result_of("bitwise_left_shift.Tensor", "bitwise_left_shift.Tensor_Scalar", "bitwise_left_shift.Scalar_Tensor")
@result_of("bitwise_right_shift.Tensor", "bitwise_right_shift.Tensor_Scalar", "bitwise_right_shift.Scalar_Tensor")
@result_of("maximum", "minimum", "gelu_backward", "silu_backward")
@result_of("hardtanh_backward", "hardsigmoid_backward", "hardswish_backward")
def binary(x: Any, y: Any, *_: Any) -> Expected:
    return Expected(_broadcast(x, y), promoted(x, y))


@result_of("threshold_backward")
def masked_gradient(gradient: SSAValue, x: SSAValue, *_: Any) -> Expected:
    """Eager PyTorch promotes the two, and its fake kernel promotes the gradient with a zero."""
    return Expected(_broadcast(gradient, x), (*promoted(gradient, x), *promoted(gradient, 0)))


@result_of("div.Tensor_mode", "div.Scalar_mode")
def rounded_division(x: Any, y: Any, rounding_mode: str | None) -> Expected:
    return floating(x, y) if rounding_mode is None else binary(x, y)


@result_of("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def power(base: Any, exponent: Any) -> Expected:
    """A power of booleans is a boolean in eager PyTorch, but an integer when it is traced."""
    shape, dtypes = binary(base, exponent)
    return Expected(shape, BOOL + INDEX if dtypes == BOOL else dtypes)


@result_of("clamp", "clamp.Tensor")
def clamp(*operands: Any) -> Expected:
    return Expected(_broadcast(*operands), promoted(*operands))


@result_of("where.self")
def where(condition: SSAValue, x: SSAValue, y: SSAValue) -> Expected:
    return Expected(_broadcast(condition, x, y), promoted(x, y))
