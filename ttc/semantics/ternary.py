"""Elementwise ops that do a product and a sum in one kernel. They compute in 32 bits, their numbers included."""

from __future__ import annotations

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import FLOATS, Tensor, check, computed, require


def _result(values: torch.Tensor, *operands: Tensor) -> Tensor:
    first = operands[0]
    for x in operands:
        check(x, FLOATS)
        require(x.dtype == first.dtype and len(x.shape) > 1, "only matrices of one dtype are modelled")
    return computed(values, first.dtype)


@models("addcmul", outputs=("output_tensor",))
def addcmul(x: Tensor, lhs: Tensor, rhs: Tensor, *, value: float = 1.0) -> Tensor:
    return _result(x.values + value * lhs.values * rhs.values, x, lhs, rhs)


@models("lerp", outputs=("output_tensor",))
def lerp(start: Tensor, end: Tensor, weight: float) -> Tensor:
    return _result(start.values + weight * (end.values - start.values), start, end)
