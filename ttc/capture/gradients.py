"""Short forms of the ops that a transformer trains with, and of their gradients.

PyTorch's own forms flatten, widen and copy far more. They serve wherever one of these gives `NotImplemented`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ttc.capture import training_ops
from ttc.capture.decompositions.table import overload
from ttc.capture.storage import tensors_in

aten = torch.ops.aten

Gradients = Sequence[Tensor | None]

_NONE, _MEAN = 0, 1  # PyTorch's numbers for the reductions of a loss.
_SCALES = 2.0**-20, 2.0**20  # Of attention. Between them, a gradient can be scaled and scaled back.


def are_plain(*arguments: Any) -> bool:
    """Whether the short forms suit these: their floats have one dtype of the device's, and their sizes are known."""
    tensors = list(tensors_in(arguments))
    floats = {x.dtype for x in tensors if x.is_floating_point() or x.is_complex()}
    have_elements = all(not free_unbacked_symbols(x.shape) and x.numel() for x in tensors)
    return have_elements and floats in ({torch.bfloat16}, {torch.float32})


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


def _linear_gradients(gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if weight.dim() != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return NotImplemented
    return gradient @ weight, _rows(gradient).mT @ _rows(x), _rows(gradient).sum(0)


def _matmul_gradients(gradient: Tensor, x: Tensor, y: Tensor) -> Any:
    if min(x.dim(), y.dim()) < 2 or x.shape[:-2] != y.shape[:-2]:
        return NotImplemented
    return gradient @ y.mT, x.mT @ gradient


def _layer_norm_gradients(
    gradient: Tensor,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:
    """In float32, PyTorch's form is the more exact."""
    if x.dtype != torch.bfloat16 or len(shape) > 1 or shape[0] == 1:
        return NotImplemented
    for_input = training_ops.layer_norm_gradient(gradient, x, weight, eps)
    for_weight = _rows(gradient * F.layer_norm(x, shape, eps=eps)).sum(0)
    return for_input, *([] if weight is None else [for_weight]), _rows(gradient).sum(0)


# Each gets the result's gradient and the op's arguments. It gives a gradient for each tensor among those, in order.
GRADIENTS: dict[Any, Callable[..., Any]] = {
    aten.linear.default: _linear_gradients,
    aten.matmul.default: _matmul_gradients,
    aten.layer_norm.default: _layer_norm_gradients,
}


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float) -> Any:
        noise, ctx.scale = training_ops.dropout_noise(x, p), 1 / (1 - p)
        ctx.save_for_backward(noise)
        return training_ops.drop(x, noise, ctx.scale)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Gradients:
        return training_ops.drop(*gradients, *ctx.saved_tensors, ctx.scale), None


def _dropout(x: Tensor, p: float, train: bool) -> Any:
    return _Dropout.apply(x, p) if train and 0 < p < 1 else NotImplemented


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None,
        is_causal: bool,
        scale: float,
        p: float,
    ) -> Any:
        weights = training_ops.attention_weights(query, key, mask, is_causal, scale)
        noise = training_ops.dropout_noise(weights, p) if p else None
        kept = training_ops.drop(weights, noise, 1 / (1 - p)) if p else weights
        ctx.save_for_backward(query, key, value, weights, noise, kept)
        ctx.mask_shape, ctx.scale, ctx.p = None if mask is None else mask.shape, scale, p
        return kept @ value

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Gradients:
        """The scale comes in once for both query and key. Dropout's factor takes it if that needs no rounding."""
        (gradient,), (query, key, value, weights, noise, kept) = gradients, ctx.saved_tensors
        if ctx.p and math.frexp(ctx.scale)[0] == 0.5:
            for_weights = training_ops.drop(gradient @ value.mT, noise, ctx.scale / (1 - ctx.p))
        else:
            for_kept = (gradient * ctx.scale) @ value.mT
            for_weights = training_ops.drop(for_kept, noise, 1 / (1 - ctx.p)) if ctx.p else for_kept
        for_scores = overload("_softmax_backward_data")(for_weights, weights, -1, weights.dtype)
        for_mask = for_scores.sum_to_size(ctx.mask_shape) / ctx.scale if ctx.needs_input_grad[3] else None
        return for_scores @ key, for_scores.mT @ query, kept.mT @ gradient, for_mask, None, None, None


def _for_each_query_head(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, size = x.shape
    return x if own == heads else x.unsqueeze(-3).expand(*batch, own, heads // own, length, size).flatten(-4, -3)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """ttnn's fused attention has neither dropout nor a gradient."""
    if enable_gqa:
        key, value = (_for_each_query_head(x, query.shape[-3]) for x in (key, value))
    if not query.shape[:-2] == key.shape[:-2] == value.shape[:-2] or (is_causal and attn_mask is not None):
        return NotImplemented
    scale = float(query.shape[-1] ** -0.5 if scale is None else scale)
    if not (_SCALES[0] < scale < _SCALES[1] and 0 <= dropout_p < 1):
        return NotImplemented
    return _Attention.apply(query, key, value, attn_mask, is_causal, scale, dropout_p)


class _CrossEntropy(torch.autograd.Function):
    """The loss of each row, as a column. That of an ignored row is of no use, and its gradient must be zero."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, target: Tensor, ignore_index: int) -> Tensor:
        exponentials, below_peak = training_ops.cross_entropy_terms(x, target, ignore_index)
        totals = exponentials.sum(-1, keepdim=True)
        losses: Tensor = totals.log() + below_peak
        ctx.save_for_backward(exponentials, totals, losses, target[:, None])
        ctx.dtype = x.dtype
        return losses

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Gradients:
        """softmax - one_hot. The target's share comes from the loss, so that a probability near one loses nothing."""
        (gradient,), (exponentials, totals, losses, target) = gradients, ctx.saved_tensors
        is_target = torch.arange(exponentials.shape[-1]) == target
        for_scores = torch.where(is_target, (-losses).expm1() * gradient, exponentials * (gradient / totals))
        return for_scores.to(ctx.dtype), None, None


def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    has_classes = x.dim() == 2 and target.dtype == torch.int64 and target.shape == x.shape[:1]
    if not has_classes or weight is not None or label_smoothing:
        return NotImplemented
    is_counted = target[:, None] != ignore_index
    losses = torch.where(is_counted, _CrossEntropy.apply(x, target, ignore_index), 0)
    if reduction == _NONE:
        return losses[:, 0].to(x.dtype)
    return (losses.sum() / is_counted.float().sum() if reduction == _MEAN else losses.sum()).to(x.dtype)


# Each gets a composite op's arguments, and computes it from parts that autograd can differentiate.
PARTS: dict[Any, Callable[..., Any]] = {
    aten.dropout.default: _dropout,
    aten.scaled_dot_product_attention.default: _attention,
    aten.cross_entropy_loss.default: _cross_entropy,
}
