"""The unary ops that a kernel applies to its operands or its result, before it rounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ttc.semantics.tensor import CONSTANTS, Config, Constant, require

# What these kernels take a NaN for: one with the sign bit clear, and one with it set.
_NAN_COUNTS_AS = {
    **dict.fromkeys(("reciprocal", "hardtanh", "relu6", "sign"), (math.inf, -math.inf)),
    **dict.fromkeys(("erf", "hardsigmoid"), (math.inf, math.inf)),
    **dict.fromkeys(("relu", "elu"), (math.nan, -math.inf)),
    "sigmoid": (-math.inf, -math.inf),
}


def losing_nan(name: str, kernel: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """`kernel`, with each NaN first replaced by the number that ttnn's kernel of this name takes it for."""
    if name not in _NAN_COUNTS_AS:
        return kernel
    if_positive, if_negative = _NAN_COUNTS_AS[name]

    def apply(x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        if x.is_floating_point() and x.isnan().any():
            x = torch.where(x.isnan(), torch.where(x.signbit(), if_negative, if_positive), x)
        return kernel(x, *args, **kwargs)

    return apply


# ttnn's fast GELU is x / 2 plus a function of |x| in straight pieces: each one's start, slope and offset.
_GELU_PIECES = torch.tensor(
    [
        (0, 0.1928, -0.00010443),
        (0.5, 0.4939, -0.1604),
        (1, 0.6188, -0.2796),
        (1.5, 0.6099, -0.2635),
        (2, 0.5402, -0.1194),
        (3, 0.5, 0),
    ],
    dtype=torch.float16,
).float()


def fast_gelu(x: torch.Tensor) -> torch.Tensor:
    starts, slopes, offsets = _GELU_PIECES.T.contiguous()
    piece = torch.bucketize(x.abs().contiguous(), starts[1:], right=True)
    return torch.addcmul(x / 2 + offsets[piece], slopes[piece], x.abs())


_KERNELS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    **{name: getattr(torch, name) for name in ("abs", "neg", "exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh")},
    "square": torch.square,
    **{name: getattr(F, name) for name in ("relu", "relu6", "gelu", "silu", "hardsigmoid")},
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "gez": lambda x: (x >= 0).to(x.dtype),
    "gtz": lambda x: (x > 0).to(x.dtype),
}
_WITH_A_NUMBER: dict[Constant, Callable[[torch.Tensor, float], torch.Tensor]] = {
    Constant("UnaryOpType.RSUB"): torch.rsub,
    Constant("UnaryOpType.ADD_UNARY_SFPU"): torch.add,
    Constant("UnaryOpType.MUL_UNARY_SFPU"): torch.mul,
}
_BY_TYPE = {Constant(f"UnaryOpType.{name.upper()}"): losing_nan(name, kernel) for name, kernel in _KERNELS.items()}
_BY_TYPE[Constant("UnaryOpType.RECIP")] = losing_nan("reciprocal", torch.reciprocal)
_GELU = Constant("UnaryOpType.GELU")
CONSTANTS += [*_BY_TYPE, *_WITH_A_NUMBER]


def activated(values: torch.Tensor, activations: Iterable[Config | None]) -> torch.Tensor:
    """Apply each `ttnn.UnaryWithParam` in turn."""
    for activation in filter(None, activations):
        kind, *approximate = activation.args
        if kind in _WITH_A_NUMBER:
            values = _WITH_A_NUMBER[kind](values, *approximate)
            continue
        is_modelled = values.is_floating_point() and (kind == _GELU or not any(approximate))
        require(is_modelled, "only activations of floats are modelled, and no approximation but GELU's")
        values = fast_gelu(values) if any(approximate) else _BY_TYPE[kind](values)
    return values
