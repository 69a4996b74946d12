"""Ops of complex numbers that are formulas of real ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ttc.capture.decompositions.table import OWN, decomposes, overload


@decomposes("angle")
def angle_of_real(x: Tensor) -> Tensor:
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


# The imaginary part of a conjugate is such a view.
OWN[overload("_neg_view")] = torch.neg


def _norm(z: Tensor, *args: Any, dtype: torch.dtype | None = None) -> Any:
    return torch.linalg.vector_norm(z.abs(), *args, dtype=dtype and dtype.to_real())


def _variance(z: Tensor, *args: Any, **kwargs: Any) -> Any:
    return sum(overload("var.correction")(part, *args, **kwargs) for part in (z.real, z.imag))


def with_complex_rules(table: dict[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """The table, with rules for complex operands in front of those that it has for real ones."""

    def either(of_complex: Callable[..., Any], of_real: Callable[..., Any] | None) -> Callable[..., Any]:
        def rule(x: Tensor, *args: Any, **kwargs: Any) -> Any:
            chosen = of_complex if x.is_complex() else of_real
            return chosen(x, *args, **kwargs) if chosen else NotImplemented

        return rule

    rules: dict[Any, Callable[..., Any]] = {
        overload("linalg_vector_norm"): _norm,
        overload("var.correction"): _variance,
    }
    return table | {op: either(rule, table.get(op)) for op, rule in rules.items()}
