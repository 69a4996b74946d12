"""Elementwise ops. They compute in 32 bits, and a comparison gives zeros and ones in its operands' dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ttc.semantics.activation import activated, fast_gelu, losing_nan
from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF8,
    BF16,
    F32,
    FLOATS,
    GELU_ACCURATE,
    GELU_FAST,
    GELU_TANH,
    I32,
    NUMBERS,
    POISON,
    TILE,
    TORCH_DTYPES,
    Config,
    Constant,
    Tensor,
    check,
    computed,
    defined,
    order,
    require,
    with_undefined,
)

Kernel = Callable[..., torch.Tensor]


def _named(module: object, *names: str) -> dict[str, Kernel]:
    """The functions of a torch module that compute what ttnn's of the same names do."""
    return {name: getattr(module, name) for name in names}


def _fmod(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The kernel subtracts a rounded multiple of the divisor, and moves the rest into range by one step at most.

    An infinite divisor gives NaN, and equal operands that are not finite give zero.
    """
    if not x.is_floating_point():
        return x.fmod(y)
    rest = x - (x * y.reciprocal()).trunc() * y
    rest = torch.where(rest.abs() >= y.abs(), rest - y.copysign(rest), rest)
    rest = torch.where(rest * x.sign() < 0, rest + y.copysign(x), rest)
    return rest.masked_fill(order(x) == order(y), 0).masked_fill(y == 0, math.nan)


_GELUS: dict[Constant, Kernel] = {
    GELU_ACCURATE: F.gelu,
    GELU_TANH: partial(F.gelu, approximate="tanh"),
    GELU_FAST: fast_gelu,
}

UNARY: dict[tuple[Constant, ...], dict[str, Kernel]] = {
    NUMBERS: {"abs": torch.abs, "neg": torch.neg, "relu": torch.relu},
    FLOATS: {
        **_named(torch, "reciprocal", "sqrt", "rsqrt", "erf", "sigmoid", "logical_not"),
        **_named(torch, "exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tanh"),
        **_named(torch, "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
        **_named(torch, "tan", "log10", "exp2", "isnan", "isinf", "signbit"),
        **_named(torch, "ceil", "floor", "trunc", "round"),
        **_named(F, "silu", "mish", "softplus", "elu", "leaky_relu"),
        **_named(F, "hardsigmoid", "hardswish", "hardtanh"),
        "sign": torch.sign,
        "gelu": lambda x, variant=GELU_ACCURATE: _GELUS[variant](x),
    },
    (I32,): {"bitwise_not": torch.bitwise_not},
}

BINARY: dict[tuple[Constant, ...], dict[str, Kernel]] = {
    (*NUMBERS, BF8): _named(torch, "add"),
    NUMBERS: {
        "maximum": lambda x, y: torch.where(order(x) > order(y), x, y),
        "minimum": lambda x, y: torch.where(order(x) < order(y), x, y),
        "fmod": _fmod,
        **_named(torch, "subtract", "eq", "ne", "lt", "le", "gt", "ge"),
        "rsub": lambda x, y: y - x,
    },
    FLOATS: _named(torch, "divide", "atan2", "logical_and", "logical_or"),
    (I32,): {
        **_named(torch, "remainder", "bitwise_and", "bitwise_or", "bitwise_xor"),
        "bitwise_left_shift": lambda x, y: x.int() << y.int(),
        "bitwise_right_shift": lambda x, y: torch.where(y > 31, 0, x >> y),
    },
}


def _holds_undefined(*operands: Tensor | float) -> bool:
    return any(isinstance(x, Tensor) and x.may_hold_undefined for x in operands)


def unary(kernel: Kernel, dtypes: tuple[Constant, ...], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    check(x, dtypes)
    if _holds_undefined(x):
        x, places = defined(x)
        return with_undefined(unary(kernel, dtypes, x, *args, **kwargs), places)
    return computed(kernel(x.values, *args, **kwargs), x.dtype)


def _operand(x: Tensor | float, dtype: Constant, dtypes: tuple[Constant, ...]) -> torch.Tensor:
    """A number is rounded to the dtype of the tensors beside it."""
    if not isinstance(x, Tensor):
        x = Tensor(torch.tensor(x, dtype=torch.float64).to(TORCH_DTYPES[dtype]), dtype, TILE)
    check(x, dtypes)
    return x.values


def _combined(
    kernel: Kernel,
    dtypes: tuple[Constant, ...],
    x: Tensor,
    y: Tensor | float,
    *,
    input_tensor_a_activations: Sequence[Config] = (),
    input_tensor_b_activations: Sequence[Config] = (),
    activations: Sequence[Config] = (),
    dtype: Constant | None = None,
) -> Tensor:
    """By default the result has the first operand's dtype, even when the second is wider."""
    lhs, rhs = _operand(x, x.dtype, dtypes), _operand(y, x.dtype, dtypes)
    require(lhs.dtype == rhs.dtype, "floats and integers cannot be mixed")
    require(lhs.shape[:-6] == rhs.shape[:-6] or not rhs.shape, "only the last six dimensions broadcast")
    if input_tensor_a_activations:  # Its result passes through a buffer of the operand's dtype.
        lhs = computed(activated(lhs, input_tensor_a_activations), x.dtype).values
    if input_tensor_b_activations:
        rhs = computed(activated(rhs, input_tensor_b_activations), y.dtype if isinstance(y, Tensor) else x.dtype).values
    result = activated(kernel(lhs, rhs), activations)
    if dtype == F32 and isinstance(y, Tensor) and x.dtype == y.dtype == BF16:
        has_row = any(math.prod(side.shape[-2:-1]) == 1 < math.prod(side.shape[-1:]) for side in (x, y))
        require(not has_row or math.prod(result.shape[-2:-1]) == 1, "a bfloat16 row is broadcast wrongly into float32")
    return computed(result, dtype or x.dtype)


def _product_where_zero_wins(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
    return (lhs * rhs).masked_fill((lhs == 0) | (rhs == 0), 0)


# With these, a mask discards an undefined element: the result is then the same whether that is 0 or -1.
_MASKING = (torch.mul, _product_where_zero_wins, torch.logical_and, torch.logical_or, torch.bitwise_and)


def binary(kernel: Kernel, dtypes: tuple[Constant, ...], x: Tensor, y: Tensor | float, **fused: Any) -> Tensor:
    output: Tensor | None = fused.pop("output_tensor", None)
    if output:
        output.data = binary(kernel, dtypes, x, y, **fused, dtype=output.dtype).data
        return output.moved(output.data, view=True)
    if not _holds_undefined(x, y):
        return _combined(kernel, dtypes, x, y, **fused)

    def result(stand_in: int) -> Tensor:
        return _combined(kernel, dtypes, defined(x, stand_in)[0], defined(y, stand_in)[0], **fused)

    places = defined(x)[1] | defined(y)[1]
    if kernel in _MASKING and not any(fused.values()):
        places = places & (result(0).data != result(-1).data)
    return with_undefined(result(1), places)


for _apply, _tables in ((unary, UNARY), (binary, BINARY)):
    for _dtypes, _kernels in _tables.items():
        for _name, _kernel in _kernels.items():
            models(_name)(partial(_apply, losing_nan(_name, _kernel), _dtypes))


@models("multiply")
def multiply(x: Tensor, y: Tensor | float, **fused: Any) -> Tensor:
    """In bfloat16, zero times anything is zero (tt-metal#52141)."""
    return binary(_product_where_zero_wins if x.dtype in (BF16, BF8) else torch.mul, (*NUMBERS, BF8), x, y, **fused)


@models("div")
def integer_quotient(x: Tensor, y: Tensor | int, *, rounding_mode: str) -> Tensor:
    return binary(partial(torch.div, rounding_mode=rounding_mode), (I32,), x, y)


@models("pow")
def power(x: Tensor, exponent: Tensor | float) -> Tensor:
    """The result is unreliable where an operand is not finite, and for zero to the power of a negative number."""
    if _holds_undefined(x, exponent):
        (x, in_base), (exponent, in_exponent) = defined(x), defined(exponent)
        return with_undefined(power(x, exponent), in_base | in_exponent)
    base = _operand(x, x.dtype, FLOATS)
    powers = _operand(exponent, x.dtype if isinstance(exponent, Tensor) else F32, FLOATS)
    unreliable = ~(base.isfinite() & powers.isfinite())
    if not isinstance(exponent, Tensor):
        unreliable |= (base == 0) & (powers < 0)
    return computed(torch.where(unreliable, POISON, base**powers), x.dtype)


@models("where")
def where(predicate: Tensor, if_true: Tensor | float, if_false: Tensor | float) -> Tensor:
    values = [x for x in (if_true, if_false) if isinstance(x, Tensor)]
    require(all(x.dtype == predicate.dtype for x in values), "the predicate must have the values' dtype")
    (predicate, in_predicate), (if_true, in_true), (if_false, in_false) = map(defined, (predicate, if_true, if_false))
    condition, lhs, rhs = (_operand(x, predicate.dtype, NUMBERS) for x in (predicate, if_true, if_false))
    result = torch.where(condition != 0, lhs, rhs)
    if result.dim() > 1 and any(len(x.shape) == 1 and x.shape[0] > 1 for x in values):
        result[..., 1:, :] = POISON if predicate.dtype in FLOATS else -1  # A value of rank 1 reaches only row 0.
    places = in_predicate | torch.where(condition != 0, in_true, in_false)
    return with_undefined(computed(result, predicate.dtype), places)


@models("gelu_bw")
def gelu_gradient(gradient: Tensor, x: Tensor, *, variant: Constant = GELU_ACCURATE) -> tuple[Tensor]:
    """The chip's accurate variant is good to three digits, which is not modelled."""
    approximate = "tanh" if variant == GELU_TANH else "none"
    return (binary(partial(torch.ops.aten.gelu_backward, approximate=approximate), FLOATS, gradient, x),)


@models("silu_bw")
def silu_gradient(gradient: Tensor, x: Tensor) -> tuple[Tensor]:
    return (binary(torch.ops.aten.silu_backward, FLOATS, gradient, x),)
