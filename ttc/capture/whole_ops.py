"""Kernels that keep a composite op whole, for the ops that ttnn has fused kernels for. patches.py installs them."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.nn.attention import SDPBackend, sdpa_kernel

from ttc.capture.private import (
    COMPOSITE,
    are_functorch_transforms_active,
    below_autograd,
    call_kernel,
    pytree,
    schema_of,
    tree_leaves,
)
from ttc.capture.storage import is_random, named_arguments, tensors_in, written_arguments

KEPT_WHOLE = (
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
        with below_autograd():
            result = op(*args, **kwargs)
        return tuple(result) if isinstance(result, list) else result  # Autograd does not look into a list.

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        _, _, *needed = ctx.needs_input_grad
        leaves = [
            other if tensor is None else tensor.detach().requires_grad_(needs)
            for tensor, other, needs in zip(ctx.saved_tensors, ctx.others, needed, strict=True)
        ]
        args, kwargs = pytree.tree_unflatten(leaves, ctx.structure)
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):  # ttnn has no gradient of fused attention.
            results = tree_leaves(call_kernel(ctx.op, COMPOSITE, *args, **kwargs))
        live = [index for index, result in enumerate(results) if torch.is_tensor(result) and result.requires_grad]
        wanted = [leaf for leaf, needs in zip(leaves, needed, strict=True) if needs]
        found = iter(
            torch.autograd.grad([results[i] for i in live], wanted, [gradients[i] for i in live], allow_unused=True)
        )
        return None, None, *(next(found) if needs else None for needs in needed)


def can_stay_whole(op: Any) -> bool:
    """Functionalisation has to see the parts of a composite op that updates an argument, or gives a view of one."""
    return not any(parameter.alias_info for parameter in schema_of(op).arguments)


def composite_kernel(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Decline to split the op, unless this call updates an argument that its schema does not declare."""
    if written_arguments(op, args, kwargs):
        return call_kernel(op, COMPOSITE, *args, **kwargs)
    return NotImplemented


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x


def _loss_of_selection(x: Any, target: Any, weight: Any = None, reduction: int = 1, ignore_index: int = -100) -> Any:
    """The fake kernel of the whole op asks whether there are any rows."""
    return torch.ops.aten.nll_loss_forward(x, target, weight, reduction, ignore_index)[0]


def autograd_kernel(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keep the op whole under autograd, or split it where `_Whole` would give a wrong gradient."""
    # Autocast has no rule for this op, but one for a part of it, which works in float32.
    if op is torch.ops.aten.nll_loss_nd.default and torch.is_autocast_enabled("cpu"):
        args, kwargs = pytree.tree_map_only(torch.Tensor, _widened, (args, kwargs))
    if op is torch.ops.aten.nll_loss_nd.default and args[0].dim() == 2 and free_unbacked_symbols(args[0].shape):
        return _loss_of_selection(*args, **kwargs)
    needs_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in((args, kwargs)))
    # The backward graph computes the op again, and would draw other random numbers.
    draws = named_arguments(op, args, kwargs).get("dropout_p") or (is_random(op) and needs_gradient)
    # torch.func takes no autograd function of this kind.
    if draws or written_arguments(op, args, kwargs) or are_functorch_transforms_active():
        return call_kernel(op, COMPOSITE, *args, **kwargs)
    leaves, structure = pytree.tree_flatten((args, kwargs))
    return _Whole.apply(op, structure, *leaves)
