"""Formulas for the arithmetic that ttnn has no exact kernel for."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ttc.capture.decompositions.table import aten, decomposes, in_float32, overload, positions
from ttc.capture.private import assert_async
from ttc.dialects.tt import whole_tiles
from ttc.passes.analysis.footprint import slices


def library_rules() -> dict[Any, Any]:
    """Dynamo defines `prims.fma` when it first meets an update such as `addcmul_`, which optimizers are made of."""
    return {torch.ops.prims.fma.default: lambda x, y, z: x * y + z} if hasattr(torch.ops.prims, "fma") else {}


@decomposes("binary_cross_entropy")
@in_float32
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1) -> Tensor:
    """The rule of torch 2.13 gives a loss for probabilities that eager PyTorch refuses."""
    for name, given in (("input", x), ("target", target)):
        assert_async(((given >= 0) & (given <= 1)).all(), f"all elements of {name} should be between 0 and 1")
    loss = (target - 1) * (-x).log1p().clamp(min=-100) - target * x.log().clamp(min=-100)
    if weight is not None:
        loss = loss * weight
    return (loss, loss.mean(), loss.sum())[reduction]


@decomposes("hypot")
@in_float32
def hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = x.abs().maximum(y.abs()), x.abs().minimum(y.abs())
    scaled = torch.where(large == 0, 0, large * (1 + (small / large) ** 2).sqrt())
    return torch.where(x.isinf() | y.isinf(), math.inf, scaled)


@decomposes("ldexp.Tensor")
@in_float32
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    half = (exponent / 2).floor()  # The whole power could overflow.
    return x * half.exp2() * (exponent - half).exp2()


@decomposes("copysign.Tensor", "copysign.Scalar")
@in_float32
def copysign(x: Tensor, sign: Any) -> Tensor:
    negative = sign.signbit() if torch.is_tensor(sign) else torch.full((), math.copysign(1, sign) < 0)
    return torch.where(negative, -x.abs(), x.abs())


@decomposes("fmax")
def fmax(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.isnan() | (x > y), x, y)


@decomposes("fmin")
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.isnan() | (x < y), x, y)


@decomposes("div.Tensor_mode", "div.Scalar_mode")
def floor_divide(x: Any, y: Any, *, rounding_mode: str | None) -> Any:
    """Go by the remainder, as PyTorch does. The floor of a rounded quotient can be one too high: 1 // 0.1 is 9."""
    dtype = torch.result_type(x, y)
    if rounding_mode != "floor" or not dtype.is_floating_point:
        return NotImplemented
    wide = torch.promote_types(dtype, torch.float32)
    x, y = (z.to(wide) if torch.is_tensor(z) else torch.full((), z, dtype=wide) for z in (x, y))
    remainder = x.fmod(y)
    truncated = ((x - remainder) / y).round()
    was_rounded_up = (remainder != 0) & ((remainder < 0) != (y < 0))
    whole = truncated - was_rounded_up.to(wide)
    return torch.where(y == 0, x / y, whole).to(dtype)


@decomposes("pow.Tensor_Tensor", "pow.Scalar")
def integer_power(base: Any, exponent: Tensor) -> Any:
    """An integer power by repeated squaring. Past 31 only 0, 1 and -1 fit int32, so only the parity matters."""
    if (dtype := torch.result_type(base, exponent)) not in (torch.int32, torch.int64):
        return NotImplemented
    base = base.to(dtype) if torch.is_tensor(base) else torch.full((), base, dtype=dtype)
    exponent = exponent.to(dtype)
    bits = torch.where(exponent < 0, exponent & 1, torch.where(exponent > 31, 32 + (exponent & 1), exponent))
    result = torch.where((exponent < 0) & (base.abs() != 1), 0, 1).to(dtype)
    for bit in range(6):
        result = torch.where((bits >> bit) & 1 == 1, base, 1) * result
        if bit < 5:
            base = torch.where(bits >> bit > 1, base, 1) ** 2
    return result


@decomposes("var_mean.correction")
def var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return aten.var.correction(x, dim, correction=correction, keepdim=keepdim), x.mean(dim, keepdim)


@decomposes("_native_batch_norm_legit_functional")
def batch_norm(x: Tensor, weight: Any, bias: Any, mean: Tensor, var: Tensor, *settings: Any) -> Any:
    """Keep the dtype of statistics that are narrower than float32, as eager does. The tracer would widen them."""
    if mean.element_size() >= 4:
        return NotImplemented
    wide = (None if given is None else given.float() for given in (weight, bias, mean, var))
    result, *statistics = overload("_native_batch_norm_legit_functional")(x, *wide, *settings)
    return result, *(statistic.to(mean.dtype) for statistic in statistics)


@decomposes("addmm")
def addmm_of_no_terms(bias: Tensor, x: Tensor, y: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    """With an empty inner dimension, only the bias is left. ttnn has no empty tensors."""
    if not statically_known_true(x.shape[1] == 0):
        return NotImplemented
    return x @ y + bias * beta if beta else x @ y


@decomposes("addbmm")
def addbmm(bias: Tensor, x: Tensor, y: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return torch.addmm(bias, x.transpose(0, 1).flatten(1), y.flatten(0, 1), beta=beta, alpha=alpha)


def _distances(x: Tensor, y: Tensor, p: float) -> Tensor:
    """Between each row of `x` and each of `y`. The differences are taken for some rows of `x` at a time."""
    *batch, count, others, width = map(int, torch.broadcast_shapes(x.unsqueeze(-2).shape, y.unsqueeze(-3).shape))
    pairs = math.prod(batch) * count * others
    if not pairs * width:
        return x.new_zeros(*batch, count, others)
    parts = slices(count, 4 * pairs * whole_tiles(width), 4 * (int(x.numel() + y.numel()) + pairs))
    differences = (x[..., rows.start : rows.stop, None, :] - y.unsqueeze(-3) for rows in parts)
    return torch.cat([torch.linalg.vector_norm(part, p, -1) for part in differences], -2)


@decomposes("_cdist_forward")
@in_float32
def cdist(x: Tensor, y: Tensor, p: float, compute_mode: int | None) -> Any:
    return _distances(x, y, p)


@decomposes("_pdist_forward")
@in_float32
def pdist(x: Tensor, p: float = 2) -> Any:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
    return _distances(x, x, p).reshape(-1).index_select(0, first * x.shape[0] + second)


@decomposes("linspace.Tensor_Tensor", "linspace.Tensor_Scalar", "linspace.Scalar_Tensor")
def linspace(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, **_: Any) -> Any:
    """Count from the nearer end, as PyTorch does. Its own rule would compute in float64."""
    dtype = dtype or torch.get_default_dtype()
    ends = [x if torch.is_tensor(x) else torch.full((), float(x)) for x in (start, end)]
    if dtype not in (torch.float32, torch.bfloat16, torch.float16) or any(x.dim() for x in ends):
        return NotImplemented
    start, end = (x.to(dtype).float() for x in ends)
    index, step = torch.arange(steps), (end - start) / max(steps - 1, 1)
    return torch.where(index < max(steps // 2, 1), start + step * index, end - step * (steps - 1 - index)).to(dtype)


def shifted(x: Tensor, dim: int, distance: int) -> Tensor:
    """Move the elements `distance` places along `dim`. The first `distance` places keep their own."""
    return torch.cat([x.narrow(dim, 0, distance), x.narrow(dim, 0, x.shape[dim] - distance)], dim)


def doublings(x: Tensor, dim: int) -> list[int]:
    """The distances at which a scan along `dim` combines elements."""
    if not x.dim() or not x.numel():
        return []
    return [2**step for step in range((int(x.shape[dim]) - 1).bit_length())]


@decomposes("logcumsumexp")
@in_float32
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    for distance in doublings(x, dim):
        x = torch.where(positions(x, dim) < distance, x, x.logaddexp(shifted(x, dim, distance)))
    return x.clone()
