"""Keeps PyTorch from splitting the ops that ttnn has fused kernels for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree

from ttc.capture.storage import named_arguments

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# Autograd would split these before any backend saw them.
_KEPT_WHOLE = (
    *("linear", "matmul", "scaled_dot_product_attention", "max_pool2d"),
    *("layer_norm", "rms_norm", "group_norm", "nll_loss_nd"),
)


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
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):  # ttnn has no gradient of fused attention.
            result = ctx.op._op_dk(_COMPOSITE, *args, **kwargs)
        wanted = [leaf for leaf, needs in zip(leaves, needed, strict=True) if needs]
        found = iter(torch.autograd.grad(result, wanted, gradients, allow_unused=True))
        return None, None, *(next(found) if needs else None for needs in needed)


def _autograd_kernel(op: Any, *args: Any, **kwargs: Any) -> Any:
    # Computing dropout again would draw another mask, and torch.func takes no such autograd function.
    if named_arguments(op, args, kwargs).get("dropout_p") or torch._C._are_functorch_transforms_active():
        return op._op_dk(_COMPOSITE, *args, **kwargs)
    leaves, structure = pytree.tree_flatten((args, kwargs))
    return _Whole.apply(op, structure, *leaves)


@contextmanager
def keep_ops_whole() -> Iterator[None]:
    ops = [getattr(torch.ops.aten, name).default for name in _KEPT_WHOLE]
    with _override_composite_implicit_decomp(dict.fromkeys(ops, lambda *args, **kwargs: NotImplemented)):
        for op in ops:  # The override restores each op's kernels when it ends.
            op.py_kernels[torch._C.DispatchKey.AutogradCPU] = partial(_autograd_kernel, op)
            op._dispatch_cache.clear()
        yield
