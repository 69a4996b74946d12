"""The loss."""

from __future__ import annotations

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF16,
    I32,
    Config,
    Tensor,
    check,
    computed,
    require,
)


@models("moreh_nll_loss")
def nll_loss(
    x: Tensor,
    target: Tensor,
    reduction: str,
    *,
    weight_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    ignore_index: int = -100,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    """A target outside the classes counts as ignored. Each row's share of a mean is rounded before the sum."""
    for operand in filter(None, (x, weight_tensor, divisor_tensor)):
        check(operand, (BF16,))
    check(target, (I32,))
    require(len(x.shape) == 2, "only scores of rank 2 are modelled")
    counted = (target.values != ignore_index) & (target.values >= 0) & (target.values < x.shape[1])
    classes = torch.where(counted, target.values, 0)
    weights = counted.float()
    if weight_tensor:
        weights = weights * weight_tensor.values[classes]
    losses = (-x.values.gather(1, classes[:, None]).T * weights).masked_fill(weights == 0, 0)
    if reduction == "mean":
        if divisor_tensor is None:
            raise RuntimeError('"mean" needs a divisor_tensor')
        divisor_tensor.data = weights.sum().bfloat16().reshape(divisor_tensor.shape)
        losses = losses / divisor_tensor.values
    if reduction != "none":
        losses = losses.bfloat16().float().sum(1, keepdim=True)
    return computed(losses, BF16)
