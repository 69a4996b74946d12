"""The kernels of an optimizer's step."""

from __future__ import annotations

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF16,
    Config,
    Tensor,
    check,
    check_precise,
    computed,
    require,
    rounded_away,
    without_low_bits,
)


def _times(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
    """The matrix unit's product of two elements: it reads 10 bits of the left one, and 11 of the right."""
    return without_low_bits(lhs, 14) * without_low_bits(rhs, 13)


def _plus(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
    """The matrix unit's sum: it reads 11 bits of each term, and rounds the smaller one to the last of the larger's."""
    lhs, rhs = torch.broadcast_tensors(without_low_bits(lhs, 13), without_low_bits(rhs, 13))
    unit = torch.exp2(torch.frexp(torch.maximum(lhs.abs(), rhs.abs())).exponent.clamp_min(-100) - 11.0)
    return ((lhs / unit + lhs.sign() / 2).trunc() + (rhs / unit + rhs.sign() / 2).trunc()) * unit


def _packed(values: torch.Tensor) -> Tensor:
    return computed(rounded_away(values), BF16)


@models("moreh_adamw", outputs=("param_out", "exp_avg_out", "exp_avg_sq_out"))
def adamw(
    param: Tensor, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, *numbers: float, compute_kernel_config: Config
) -> tuple[Tensor, Tensor, Tensor, None]:
    """The last result would be AMSGrad's maximum."""
    for each in (param, grad, exp_avg, exp_avg_sq):
        check(each, (BF16,))
    check_precise(compute_kernel_config)
    require(compute_kernel_config.fields.get("fp32_dest_acc_en"), "without float32 registers, the betas are bfloat16")
    one, lr, beta1, beta2, eps, weight_decay, step = torch.tensor([1, *numbers], dtype=torch.float32)
    p, g = param.values, grad.values
    decayed = _plus(p, -_times(lr, _times(weight_decay, p)))
    average = _plus(_times(exp_avg.values, beta1), _times(g, _plus(one, -beta1)))
    squares = _plus(_times(exp_avg_sq.values, beta2), _times(_plus(one, -beta2), _times(g, g)))
    deviation = _times(squares, 1 / _plus(one, -(beta2**step))).sqrt()
    update = _times(1 / _plus(deviation, eps), _times(_times(lr, 1 / _plus(one, -(beta1**step))), average))
    return _packed(_plus(decayed, -update)), _packed(average), _packed(squares), None
