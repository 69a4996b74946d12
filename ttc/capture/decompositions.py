"""Which ops PyTorch takes apart before ttc sees them, and which it leaves whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from ttc.passes.aten_to_tt.lowering import LOWERINGS

aten = torch.ops.aten

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _overload(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


# Autograd would split these before any backend saw them.
_KEPT_WHOLE = (
    *("linear", "matmul", "scaled_dot_product_attention", "max_pool2d"),
    *("layer_norm", "rms_norm", "group_norm", "nll_loss_nd"),
)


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
    return table | {aten.full_like.default: _full_like, aten.cat.default: _cat, aten.as_strided.default: _as_strided}


class _Whole(torch.autograd.Function):
    """Leaves an op whole in the forward graph, and differentiates its parts in the backward graph."""

    @staticmethod
    def forward(ctx: Any, op: Any, structure: Any, *leaves: Any) -> Any:
        ctx.op, ctx.structure = op, structure
        ctx.others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        ctx.save_for_backward(*(leaf if isinstance(leaf, torch.Tensor) else None for leaf in leaves))
        args, kwargs = pytree.tree_unflatten(leaves, structure)
        with torch._C._AutoDispatchBelowAutograd():
            return op(*args, **kwargs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        needed = ctx.needs_input_grad[2:]
        leaves = [
            other if tensor is None else tensor.detach().requires_grad_(needs)
            for tensor, other, needs in zip(ctx.saved_tensors, ctx.others, needed, strict=True)
        ]
        args, kwargs = pytree.tree_unflatten(leaves, ctx.structure)
        with torch.enable_grad():
            result = ctx.op._op_dk(_COMPOSITE, *args, **kwargs)
        wanted = [leaf for leaf, needs in zip(leaves, needed, strict=True) if needs]
        found = iter(torch.autograd.grad(result, wanted, gradients, allow_unused=True))
        return None, None, *(next(found) if needs else None for needs in needed)


def _autograd_kernel(op: Any, *args: Any, **kwargs: Any) -> Any:
    named = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
    if named.get("dropout_p"):  # Computing it again would draw another mask.
        return op._op_dk(_COMPOSITE, *args, **kwargs)
    leaves, structure = pytree.tree_flatten((args, kwargs))
    return _Whole.apply(op, structure, *leaves)


@contextmanager
def keep_ops_whole() -> Iterator[None]:
    ops = list(map(_overload, _KEPT_WHOLE))
    with _override_composite_implicit_decomp(dict.fromkeys(ops, lambda *args, **kwargs: NotImplemented)):
        for op in ops:  # The override restores each op's kernels when it ends.
            op.py_kernels[torch._C.DispatchKey.AutogradCPU] = partial(_autograd_kernel, op)
            op._dispatch_cache.clear()
        yield
