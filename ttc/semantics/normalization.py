"""Softmax and the norms, with their gradients."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF16,
    F32,
    FLOATS,
    TILE_SIZE,
    Config,
    Tensor,
    check,
    check_precise,
    computed,
    matrix_input,
    require,
    without_low_bits,
)


@models("softmax")
def softmax(x: Tensor, dim: int, *, numeric_stable: bool = True, compute_kernel_config: Config | None = None) -> Tensor:
    """Along the last dimension the kernel adds -inf to the padding. A row of -inf comes out uniform, not NaN."""
    check(x, FLOATS)
    check_precise(compute_kernel_config)
    require(numeric_stable, "only the stable softmax is modelled")
    scores = x.values
    if len(x.shape) > 1 and dim % len(x.shape) == len(x.shape) - 1:
        scores = x.padded(-1).clone()
        scores[..., x.shape[-1] :] -= math.inf
    hidden = (scores == -math.inf).all(dim, keepdim=True)
    return computed(scores.masked_fill(hidden, 0).softmax(dim)[..., : x.shape[-1]], x.dtype)


@models("scale_mask_softmax_in_place")
def masked_softmax(
    x: Tensor, scale: float, mask: Tensor, *, is_causal_mask: bool, program_config: object = None, **settings: Any
) -> Tensor:
    """Unless it `is_causal_mask`, only the mask's first row is read."""
    check(mask, (BF16, x.dtype))
    require(program_config or x.shape[-2] == x.shape[-1], "outside shards, only square scores are modelled")
    require(x.shape[-1] % TILE_SIZE == 0, "only whole tiles are modelled")
    scaled = x.values * torch.tensor(scale).bfloat16() + (mask.values if is_causal_mask else mask.values[..., :1, :])
    result = softmax(Tensor(scaled, F32, x.layout), -1, **settings).data
    x.data = computed(result, x.dtype).data
    return x.moved(x.data, view=True)


@models("moreh_softmax_backward")
def softmax_gradient(
    output: Tensor, gradient: Tensor, *, dim: int, compute_kernel_config: Config | None = None
) -> Tensor:
    for operand in (output, gradient):
        check(operand, (BF16,))
    check_precise(compute_kernel_config)
    require(dim == len(output.shape) - 1, "only the last dimension is modelled")
    total = (output.values * gradient.values).sum(dim, keepdim=True)
    return computed(output.values * (gradient.values - total), BF16)


def normalize(
    centred: bool,
    x: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    program_config: Config | None = None,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    for operand in filter(None, (x, weight, bias, residual_input_tensor)):
        check(operand, FLOATS)
    check_precise(compute_kernel_config)
    values = matrix_input(x) + (matrix_input(residual_input_tensor) if residual_input_tensor else 0)
    if centred:
        values = values - values.mean(-1, keepdim=True)
    values = values * (values.square().mean(-1, keepdim=True) + epsilon).rsqrt()
    scale = matrix_input(weight) if weight else 1
    shift = matrix_input(bias) if bias else 0
    result = computed(values * scale + shift, x.dtype)
    if program_config and program_config.fields.get("inplace"):
        x.data = result.data
        return x.moved(x.data, view=True)
    return result


models("layer_norm")(partial(normalize, True))
models("rms_norm")(partial(normalize, False))


@models("moreh_layer_norm_backward")
def layer_norm_gradient(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    *,
    normalized_dims: int,
    input_grad: Tensor,
    gamma: Tensor | None = None,
    compute_kernel_config: Config | None = None,
) -> tuple[Tensor, None, None]:
    """The width and its reciprocal are cut to bfloat16. `input_grad` only gives the result its buffer."""
    for operand in filter(None, (gradient, x, mean, rstd, input_grad, gamma)):
        check(operand, (BF16,))
    check_precise(compute_kernel_config)
    require(normalized_dims == 1, "only the last dimension is modelled")
    width, reciprocal = without_low_bits(torch.tensor([x.shape[-1], 1 / x.shape[-1]], dtype=torch.float32), 16)
    normed = (x.values - mean.values[..., None]) * rstd.values[..., None]
    scaled = gradient.values * (gamma.values if gamma else 1)
    rest = width * scaled - scaled.sum(-1, keepdim=True) - normed * (scaled * normed).sum(-1, keepdim=True)
    return computed(rest * reciprocal * rstd.values[..., None], BF16), None, None
