"""The unary ops that a kernel applies to its operands or its result, before it rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import torch
import torch.nn.functional as F

from ttc.semantics.tensor import CONSTANTS, Config, Constant, require

_KERNELS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    **{name: getattr(torch, name) for name in ("abs", "neg", "exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh")},
    **{name: getattr(F, name) for name in ("relu", "relu6", "gelu", "silu", "hardsigmoid")},
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}
_BY_TYPE = {Constant(f"UnaryOpType.{name.upper()}"): kernel for name, kernel in _KERNELS.items()}
CONSTANTS += _BY_TYPE


def activated(values: torch.Tensor, activations: Iterable[Config | None]) -> torch.Tensor:
    for activation in filter(None, activations):
        kind, *approximate = activation.args
        require(values.is_floating_point() and not any(approximate), "only exact activations of floats are modelled")
        values = _BY_TYPE[kind](values)
    return values
