"""Ops that training needs, and that have better lowerings than any formula of aten ops. gradients.py calls them.

Each body is what its op means, and what PyTorch runs if the op falls back.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _op(function: Callable[..., Any], *tags: torch.Tag) -> Any:
    op = torch.library.custom_op(f"ttc::{function.__name__}", function, mutates_args=(), tags=tags)
    op.register_fake(function)
    return op


def _random_op(function: Callable[..., Any]) -> Any:
    return _op(function, torch.Tag.nondeterministic_seeded)


@_random_op
def dropout_noise(like: Tensor, p: float) -> Tensor:
    """Random numbers, of which a share `p` is negative. Only their signs count, so bfloat16 holds them."""
    return (torch.rand_like(like, dtype=torch.float32) - p).bfloat16()


@_op
def drop(x: Tensor, noise: Tensor, scale: float) -> Tensor:
    """Zero where the noise is negative, and `x * scale` elsewhere. As in eager dropout, the scale has x's dtype."""
    return x * ((noise >= 0).to(x.dtype) * scale)


@_op
def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float = 1.0) -> Tensor:
    """The softmax of the masked scores, which are float32. A query that sees no key gets zeros."""
    scores = query.float() @ key.float().mT * scale
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores = scores + (torch.where(mask, 0, -math.inf) if mask.dtype == torch.bool else mask)
    return scores.softmax(-1).masked_fill((scores == -math.inf).all(-1, keepdim=True), 0).to(query.dtype)


@_op
def cross_entropy_terms(x: Tensor, target: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """`exp(x - peak)`, and the column `peak - x[target]`, where `peak` is each row's maximum. Both are float32."""
    shifted = x.float() - x.float().amax(-1, keepdim=True)
    return shifted.exp(), torch.ops.aten.nll_loss_forward(shifted, target, None, 0, ignore_index)[0][:, None]


@_op
def layer_norm_gradient(gradient: Tensor, x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    """The gradient for the input of a layer norm over the last dimension."""
    scaled = gradient.float() if weight is None else gradient.float() * weight
    normed = F.layer_norm(x.float(), x.shape[-1:], eps=epsilon)
    rest = scaled - scaled.mean(-1, keepdim=True) - normed * (scaled * normed).mean(-1, keepdim=True)
    return (rest * (x.float().var(-1, keepdim=True, correction=0) + epsilon).rsqrt()).to(x.dtype).contiguous()
