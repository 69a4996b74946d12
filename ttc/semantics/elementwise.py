"""Elementwise ops. They compute in 32 bits, and a comparison gives zeros and ones in its operands' dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ttc.semantics.activation import activated, losing_nan
from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF16,
    F32,
    FLOATS,
    GELU_ACCURATE,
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
    order,
    require,
)

Kernel = Callable[..., torch.Tensor]


def _fmod(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (
        x.fmod(y).masked_fill(y.isinf(), math.nan).masked_fill((order(x) == order(y)) & ~x.isfinite(), 0)
        if x.is_floating_point()
        else x.fmod(y)
    )


UNARY: dict[tuple[Constant, ...], dict[str, Kernel]] = {
    NUMBERS: {"abs": torch.abs, "neg": torch.neg, "relu": torch.relu},
    FLOATS: {
        **{name: getattr(torch, name) for name in ("reciprocal", "sqrt", "rsqrt", "erf", "sigmoid", "logical_not")},
        **{name: getattr(torch, name) for name in ("exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tanh")},
        **{name: getattr(torch, name) for name in ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")},
        **{name: getattr(torch, name) for name in ("tan", "log10", "exp2", "isnan", "isinf", "signbit")},
        **{name: getattr(torch, name) for name in ("ceil", "floor", "trunc", "round")},
        **{name: getattr(F, name) for name in ("silu", "mish", "softplus", "elu", "leaky_relu")},
        **{name: getattr(F, name) for name in ("hardsigmoid", "hardswish", "hardtanh")},
        "sign": torch.sign,
        "gelu": lambda x, variant=GELU_ACCURATE: F.gelu(x, approximate="tanh" if variant == GELU_TANH else "none"),
    },
    (I32,): {"bitwise_not": torch.bitwise_not},
}

BINARY: dict[tuple[Constant, ...], dict[str, Kernel]] = {
    NUMBERS: {
        **{name: getattr(torch, name) for name in ("add", "subtract")},
        "maximum": lambda x, y: torch.where(order(x) > order(y), x, y),
        "minimum": lambda x, y: torch.where(order(x) < order(y), x, y),
        "fmod": _fmod,
        **{name: getattr(torch, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
        "rsub": lambda x, y: y - x,
    },
    FLOATS: {name: getattr(torch, name) for name in ("divide", "atan2", "logical_and", "logical_or")},
    (I32,): {
        **{name: getattr(torch, name) for name in ("remainder", "bitwise_and", "bitwise_or", "bitwise_xor")},
        "bitwise_left_shift": lambda x, y: x.int() << y.int(),
        "bitwise_right_shift": lambda x, y: torch.where(y > 31, 0, x >> y),
    },
}


def unary(kernel: Kernel, dtypes: tuple[Constant, ...], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    check(x, dtypes)
    return computed(kernel(x.values, *args, **kwargs), x.dtype)


def _operand(x: Tensor | float, dtype: Constant, dtypes: tuple[Constant, ...]) -> torch.Tensor:
    """A number is rounded to the dtype of the tensors beside it."""
    if not isinstance(x, Tensor):
        x = Tensor(torch.tensor(x, dtype=torch.float64).to(TORCH_DTYPES[dtype]), dtype, TILE)
    check(x, dtypes)
    return x.values


def binary(
    kernel: Kernel,
    dtypes: tuple[Constant, ...],
    x: Tensor,
    y: Tensor | float,
    *,
    input_tensor_a_activations: Sequence[Config] = (),
    input_tensor_b_activations: Sequence[Config] = (),
    activations: Sequence[Config] = (),
) -> Tensor:
    """The result has the first operand's dtype, even when the second is wider."""
    lhs, rhs = _operand(x, x.dtype, dtypes), _operand(y, x.dtype, dtypes)
    require(lhs.dtype == rhs.dtype, "floats and integers cannot be mixed")
    require(lhs.shape[:-6] == rhs.shape[:-6] or not rhs.shape, "only the last six dimensions broadcast")
    if input_tensor_a_activations:  # Its result passes through a buffer of the operand's dtype.
        lhs = computed(activated(lhs, input_tensor_a_activations), x.dtype).values
    if input_tensor_b_activations:
        rhs = computed(activated(rhs, input_tensor_b_activations), y.dtype if isinstance(y, Tensor) else x.dtype).values
    return computed(activated(kernel(lhs, rhs), activations), x.dtype)


for _apply, _tables in ((unary, UNARY), (binary, BINARY)):
    for _dtypes, _kernels in _tables.items():
        for _name, _kernel in _kernels.items():
            models(_name)(partial(_apply, losing_nan(_name, _kernel), _dtypes))


def _zero_wins(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
    return (lhs * rhs).masked_fill((lhs == 0) | (rhs == 0), 0)


@models("multiply")
def multiply(x: Tensor, y: Tensor | float, **fused: Sequence[Config]) -> Tensor:
    """In bfloat16, zero times anything is zero."""
    return binary(_zero_wins if x.dtype == BF16 else torch.mul, NUMBERS, x, y, **fused)


@models("div")
def integer_quotient(x: Tensor, y: Tensor | int, *, rounding_mode: str) -> Tensor:
    return binary(partial(torch.div, rounding_mode=rounding_mode), (I32,), x, y)


@models("pow")
def power(x: Tensor, exponent: Tensor | float) -> Tensor:
    """It is unreliable where an operand is not finite."""
    base, powers = (
        _operand(x, x.dtype, FLOATS),
        _operand(exponent, x.dtype if isinstance(exponent, Tensor) else F32, FLOATS),
    )
    spoiled = ~(base.isfinite() & powers.isfinite()) | ((base == 0) & (powers < 0) & isinstance(exponent, float | int))
    return computed(torch.where(spoiled, POISON, base**powers), x.dtype)


@models("where")
def where(predicate: Tensor, if_true: Tensor | float, if_false: Tensor | float) -> Tensor:
    values = [x for x in (if_true, if_false) if isinstance(x, Tensor)]
    require(all(x.dtype == predicate.dtype for x in values), "the predicate must have the values' dtype")
    condition, lhs, rhs = (_operand(x, predicate.dtype, NUMBERS) for x in (predicate, if_true, if_false))
    result = torch.where(condition != 0, lhs, rhs)
    if result.dim() > 1 and any(len(x.shape) == 1 and x.shape[0] > 1 for x in values):
        result[..., 1:, :] = POISON if predicate.dtype in FLOATS else -1  # The one row is not broadcast.
    return computed(result, predicate.dtype)


@models("gelu_bw")
def gelu_gradient(gradient: Tensor, x: Tensor, *, variant: Constant = GELU_ACCURATE) -> tuple[Tensor]:
    """The chip's accurate variant is good to three digits, which is not modelled."""
    approximate = "tanh" if variant == GELU_TANH else "none"
    return (binary(partial(torch.ops.aten.gelu_backward, approximate=approximate), FLOATS, gradient, x),)


@models("silu_bw")
def silu_gradient(gradient: Tensor, x: Tensor) -> tuple[Tensor]:
    return (binary(torch.ops.aten.silu_backward, FLOATS, gradient, x),)
