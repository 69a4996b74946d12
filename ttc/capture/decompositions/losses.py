"""The gradient of a mean loss over a selection by mask."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ttc.capture.decompositions.table import OWN, overload
from ttc.capture.private import all_decompositions

_MEAN, _SUM = 1, 2


def _gradient(rule: Callable[..., Tensor], gradient: Tensor, x: Tensor, target: Tensor, how: int, *args: Any) -> Tensor:
    """PyTorch's rule takes the reciprocal of the count, which it would compute in float64 if that depends on data."""
    if how == _MEAN and free_unbacked_symbols(x.shape):
        return rule(gradient, x, target, _SUM, *args) / x.numel()
    return rule(gradient, x, target, how, *args)


for _op in map(overload, ("mse_loss_backward", "smooth_l1_loss_backward", "huber_loss_backward")):
    OWN[_op] = partial(_gradient, all_decompositions[_op])
