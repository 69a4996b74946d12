"""Kernels that keep a composite op whole, for the ops that ttnn has fused kernels for. patches.py installs them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.nn.attention import SDPBackend, sdpa_kernel

from ttc.capture.gradients import GRADIENTS, PARTS, are_plain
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

_may_choose_parts = ContextVar("may_choose_parts", default=True)


def _needs_gradient(*arguments: Any) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in(arguments))


@contextmanager
def pytorchs_parts() -> Iterator[None]:
    """Split ops as without gradients, so that a region draws the same random numbers with them as without."""
    token = _may_choose_parts.set(False)
    try:
        yield
    finally:
        _may_choose_parts.reset(token)


def by_parts(op: Any, otherwise: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Split a composite op into the parts that suit the device, if it needs a gradient and there are such parts."""
    suits = op in PARTS and _may_choose_parts.get() and _needs_gradient(args, kwargs) and are_plain(args, kwargs)
    if suits and not are_functorch_transforms_active() and (result := PARTS[op](*args, **kwargs)) is not NotImplemented:
        return result
    return otherwise(*args, **kwargs)


def _split(op: Any, args: Any, kwargs: Any) -> Any:
    return by_parts(op, partial(call_kernel, op, COMPOSITE), *args, **kwargs)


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
        has_short_form = ctx.op in GRADIENTS and are_plain(gradients, leaves)
        if has_short_form and (short := GRADIENTS[ctx.op](*gradients, *args, **kwargs)) is not NotImplemented:
            each = iter(short)
            found = [next(each) if torch.is_tensor(leaf) else None for leaf in leaves]
            return None, None, *(x if needs else None for x, needs in zip(found, needed, strict=True))
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):  # ttnn has no gradient of fused attention.
            results = tree_leaves(_split(ctx.op, args, kwargs))
        live = [index for index, result in enumerate(results) if torch.is_tensor(result) and result.requires_grad]
        wanted = [leaf for leaf, needs in zip(leaves, needed, strict=True) if needs]
        each = iter(
            torch.autograd.grad([results[i] for i in live], wanted, [gradients[i] for i in live], allow_unused=True)
        )
        return None, None, *(next(each) if needs else None for needs in needed)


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
    # The backward graph computes the op again, and would draw other random numbers.
    draws = named_arguments(op, args, kwargs).get("dropout_p") or (is_random(op) and _needs_gradient(args, kwargs))
    # torch.func takes no autograd function of this kind.
    if draws or written_arguments(op, args, kwargs) or are_functorch_transforms_active():
        return _split(op, args, kwargs)
    leaves, structure = pytree.tree_flatten((args, kwargs))
    return _Whole.apply(op, structure, *leaves)
