"""The ops that are taken apart before ttc's passes see them: by PyTorch's own rules, or by those in this folder."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from typing import Any

import torch

from ttc.capture.decompositions import (  # noqa: F401 - importing a family registers its rules.
    arithmetic,
    complex_numbers,
    distributions,
    embeddings,
    fast_paths,
    images,
    lists,
    losses,
    ordering,
    quantization,
    randomness,
    recurrent,
    scattering,
    special,
    views,
    wanted_gradients,
)
from ttc.capture.decompositions.table import OWN, overload
from ttc.capture.formulas import Formula, formulas
from ttc.capture.private import OpOverload, all_decompositions, core_aten_decompositions
from ttc.passes.aten_to_tt.lowering import LOWERINGS, PLUGIN_LOWERINGS

# PyTorch has rules for these too, but leaves them out of those that lead to Core ATen.
_BEYOND_CORE = (
    *("addmv", "_addmm_activation", "dist", "hardshrink_backward", "linalg_vector_norm"),
    *("_batch_norm_no_update", "_batch_norm_with_update_functional", "batch_norm_backward", "new_empty_strided"),
    *(f"bitwise_{name}.Scalar_Tensor" for name in ("and", "or", "xor")),
)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The built-in rules. PyTorch's give way to a lowering; ttc's come before one, and may leave some cases to it."""
    table = core_aten_decompositions()
    table |= {op: all_decompositions[op] for op in map(overload, _BEYOND_CORE) if op in all_decompositions}
    # If `detach` were decomposed, a scan's gradient would give one tensor twice.
    for name in (*LOWERINGS, "detach"):
        table.pop(overload(name), None)
    return table | OWN


def plugin_ops() -> list[OpOverload]:
    """The ops that a plug-in has a lowering for, as far as this process has defined them."""
    ops = []
    for name in PLUGIN_LOWERINGS:
        with suppress(AttributeError):
            ops.append(attrgetter(name)(torch.ops))
    return ops


def _formula_first(formula: Formula, otherwise: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    result = formula.apply(args, kwargs, functionalize=True)
    if result is NotImplemented and otherwise is not None:
        return otherwise(*args, **kwargs)
    return result


def current_decompositions() -> dict[Any, Callable[..., Any]]:
    """The rules for a compile that starts now. The user's formula comes first, then a plug-in, then a built-in rule."""
    table = complex_numbers.with_complex_rules(decompositions()) | quantization.library_rules()
    table |= arithmetic.library_rules()
    for op in plugin_ops():
        table.pop(op, None)
    for op, formula in formulas().items():
        table[op] = partial(_formula_first, formula, table.get(op))
    return table
