"""How a decomposition is declared. It gets the op's arguments, and gives `NotImplemented` to leave the op whole."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ttc.capture.private import required, tree_leaves, tree_map_only
from ttc.capture.storage import unpermuted

Function = TypeVar("Function", bound=Callable[..., Any])

OWN: dict[Any, Callable[..., Any]] = {}  # ttc's own rules, by op.

aten = torch.ops.aten

# These only move elements, so their rules hold for complex numbers too.
_OF_ANY_DTYPE = ("full_like", "cat", "as_strided", "diagonal", "unfold", "roll", "index_put", "reflection_pad1d")


def overload(name: str) -> Any:
    """The aten op with a name such as "relu" or "add.Tensor"."""
    packet, _, variant = name.partition(".")
    with required():
        return getattr(getattr(aten, packet), variant or "default")


def decomposes(*names: str) -> Callable[[Function], Function]:
    """Register a built-in rule for aten ops.

    A call that computes with complex numbers or takes a `torch.Generator` is left whole. So is one whose rule
    would have to know a size that depends on the data.
    """

    def register(function: Function) -> Function:
        def rule(*args: Any, generator: Any = None, **kwargs: Any) -> Any:
            given = tree_leaves((args, kwargs))
            is_complex = any(x.is_complex() if torch.is_tensor(x) else isinstance(x, complex) for x in given)
            if generator or (is_complex and not all(name.startswith(_OF_ANY_DTYPE) for name in names)):
                return NotImplemented
            try:
                return function(*args, **kwargs)
            except GuardOnDataDependentSymNode:
                return NotImplemented

        OWN.update(dict.fromkeys(map(overload, names), rule))
        return function

    return register


def in_float32(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Have a formula that gives floats compute in at least float32, and round once at the end."""

    @wraps(function)
    def widened(*args: Any, **kwargs: Any) -> torch.Tensor:
        first, *others = (x for x in args if torch.is_tensor(x))
        dtype = torch.result_type(first, others[0]) if others else first.dtype
        dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
        wide = torch.promote_types(dtype, torch.float32)
        return function(*tree_map_only(torch.Tensor, lambda x: x.to(wide), args), **kwargs).to(dtype)

    return widened


def positions(x: torch.Tensor, dim: int) -> torch.Tensor:
    """0, 1, 2 and so on along `dim`, in a shape that broadcasts to that of `x`."""
    later_dims = x.dim() - 1 - dim % x.dim()
    return torch.arange(x.shape[dim]).reshape([x.shape[dim]] + [1] * later_dims)


def storage_order(x: torch.Tensor) -> list[int]:
    """The dimensions of `x`, from the outermost in memory to the innermost."""
    return sorted(range(x.dim()), key=lambda dim: -x.stride()[dim])


def made_like(x: torch.Tensor, make: Callable[[list[int]], torch.Tensor]) -> torch.Tensor:
    """A new tensor of the shape of `x`, whose dimensions lie in the same order."""
    order = list(range(x.dim())) if x.is_contiguous() else storage_order(x)
    return unpermuted(make([x.shape[dim] for dim in order]), order)
