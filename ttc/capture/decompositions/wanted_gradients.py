"""The gradients of convolution and of the norms, of which PyTorch may want only some."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ttc.capture.decompositions.table import aten, decomposes

_ALL = [True] * 3


def _only(wanted: Sequence[bool], results: Sequence[Tensor]) -> tuple[Tensor | None, ...]:
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))


@decomposes("convolution_backward")
def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *arguments: Any) -> Any:
    """Ask for all three gradients, since an op in the IR has all its results. Only the used ones are lowered."""
    *settings, wanted = arguments
    if all(wanted):
        return NotImplemented
    return _only(wanted, aten.convolution_backward(gradient, x, weight, [gradient.shape[1]], *settings, _ALL))


@decomposes("native_batch_norm_backward")
def batch_norm_backward(gradient: Tensor, x: Tensor, weight: Tensor | None, *arguments: Any) -> Any:
    """Ask for all three gradients, and leave out the statistics that are not read. Those may be empty."""
    *given, training, epsilon, wanted = arguments
    running, saved = given[:2], given[2:]
    if all(wanted) and all(each is None for each in (running if training else saved)):
        return NotImplemented
    read = (None, None, *saved) if training else (*running, None, None)
    return _only(wanted, aten.native_batch_norm_backward(gradient, x, weight, *read, training, epsilon, _ALL))


@decomposes("native_group_norm_backward")
def group_norm_backward(gradient: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Any, *arguments: Any) -> Any:
    """Ask for all three gradients, which PyTorch gives only if there is a weight."""
    *sizes, wanted = arguments
    if all(wanted) and weight is not None:
        return NotImplemented
    weight = mean.new_ones(x.shape[1]) if weight is None else weight
    return _only(wanted, aten.native_group_norm_backward(gradient, x, mean, rstd, weight, *sizes, _ALL))
