"""The ops that PyTorch takes apart before ttc sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ttc.capture import fast_paths
from ttc.passes.aten_to_tt.lowering import LOWERINGS

aten = torch.ops.aten


def _overload(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _full_like(x: torch.Tensor, value: Any, *, dtype: torch.dtype | None = None, **_: Any) -> Any:
    """Without its operand, the op is plainly a constant."""
    if not x.is_contiguous():
        return NotImplemented
    return aten.full.default(x.shape, value, dtype=dtype or x.dtype, device=x.device)


def _cat(parts: Sequence[torch.Tensor], dim: int = 0) -> Any:
    """ttnn has no empty tensors."""
    filled = [part for part in parts if not statically_known_true(part.numel() == 0)]
    if len(filled) in (0, len(parts)) or len({part.dtype for part in parts}) > 1:
        return NotImplemented
    return aten.cat.default(filled, dim)


def _as_strided(x: torch.Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None = None) -> Any:
    """Pooling uses it to change only the strides of dimensions of size one."""
    if offset is not None or len(size) != x.dim():
        return NotImplemented
    pairs = zip(size, stride, x.shape, x.stride(), strict=True)
    same = (statically_known_true((n == m) & ((n == 1) | (new == old))) for n, new, m, old in pairs)
    return aten.alias.default(x) if all(same) else NotImplemented


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own decompositions to Core ATen, except of the ops that have a lowering."""
    table = _core_aten_decompositions_post_autograd()
    # The decomposition of the CPU's attention has another second result, and so spoils the gradients.
    for name in (*LOWERINGS, "_scaled_dot_product_flash_attention_for_cpu"):
        table.pop(_overload(name), None)
    return table | {
        aten.full_like.default: _full_like,
        aten.cat.default: _cat,
        aten.as_strided.default: _as_strided,
        aten._native_multi_head_attention.default: fast_paths.multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: fast_paths.encoder_layer,
    }
