"""The ops that are taken apart before ttc's passes see them: by PyTorch's own rules, or by those in this folder."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from torch._decomp import _core_aten_decompositions_post_autograd, decomposition_table

from ttc.capture.decompositions import (  # noqa: F401 - importing a family registers its rules.
    arithmetic,
    fast_paths,
    images,
    ordering,
    randomness,
    recurrent,
    scattering,
    views,
)
from ttc.capture.decompositions.table import OWN, overload
from ttc.passes.aten_to_tt.lowering import LOWERINGS

# PyTorch has rules for these too, but leaves them out of those that lead to Core ATen.
_BEYOND_CORE = (
    *("addmv", "_addmm_activation", "dist", "hardshrink_backward"),
    *("_batch_norm_no_update", "_batch_norm_with_update_functional", "batch_norm_backward", "new_empty_strided"),
    *(f"bitwise_{name}.Scalar_Tensor" for name in ("and", "or", "xor")),
)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's rules give way to a lowering. Ours come before one, and may leave some cases to it."""
    table = _core_aten_decompositions_post_autograd()
    table |= {op: decomposition_table[op] for op in map(overload, _BEYOND_CORE) if op in decomposition_table}
    for name in (*LOWERINGS, "detach"):  # Without it, a scan's gradient would give one tensor twice.
        table.pop(overload(name), None)
    return table | OWN
