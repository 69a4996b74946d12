"""The CPU semantics of the calls that plug-ins declare, which are formulas on plain torch tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from ttc.semantics.api import FUNCTIONS, over_chips, tensors_in
from ttc.semantics.tensor import BF16, F32, I32, Tensor, computed, require

_CANDIDATES: dict[str, list[Callable[..., Any]]] = {}  # For each function: ttc's own version, then the latest formula.
_HAS_OWN = frozenset(FUNCTIONS)


def _takes(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value.values.clone() if isinstance(value, Tensor) else value


def _result(values: object, first: Tensor) -> Tensor:
    """A result has the layout of the first operand, and its dtype too unless only one of the two holds floats."""
    if not isinstance(values, torch.Tensor):
        raise RuntimeError(f"its semantics must give tensors, not a {type(values).__name__}")
    dtype = first.dtype
    if values.is_floating_point() != first.data.is_floating_point() and values.dtype != torch.bool:
        dtype = {torch.bfloat16: BF16, torch.float32: F32}.get(values.dtype, I32)
    return computed(values, dtype, first.layout)


def _on_ttnn_tensors(formula: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(formula)
    def compute(*args: Any, compute_kernel_config: object = None, **kwargs: Any) -> Tensor | tuple[Tensor, ...]:
        tensors = tensors_in(*args, *kwargs.values())
        require(all(x.on_device for x in tensors), "the tensors must be on the device")
        results = formula(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})
        if isinstance(results, tuple | list):
            return tuple(_result(values, tensors[0]) for values in results)
        return _result(results, tensors[0])

    return over_chips(compute)


def model_by_formula(path: str, formula: Callable[..., Any]) -> None:
    """Register `formula` as the function at `path` under `ttnn`.

    ttc's own semantics of that function, which know its faults, still serve each call whose arguments they take.
    """
    added = _on_ttnn_tensors(formula)
    candidates = _CANDIDATES.setdefault(path, [FUNCTIONS[path]] if path in _HAS_OWN else [])
    candidates.insert(1 if path in _HAS_OWN else 0, added)

    def first_that_fits(*args: Any, **kwargs: Any) -> Any:
        return next((each for each in candidates if _takes(each, args, kwargs)), added)(*args, **kwargs)

    FUNCTIONS[path] = first_that_fits
