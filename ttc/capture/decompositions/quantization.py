"""Quantising and dequantising, as arithmetic. On a weight it then runs once, like any other."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ttc.capture.decompositions.table import decomposes

Number = Tensor | float

_SMALLEST_SCALE = 6.1e-5  # That an observer chooses.


def _float(x: Number) -> Any:
    """Scales may be float64, which the device lacks."""
    return x.float() if isinstance(x, Tensor) else x


def _single(x: Number) -> Any:
    return x.float().reshape(()) if isinstance(x, Tensor) else x


def _along(axis: int, x: Tensor, each: Tensor | None) -> Number:
    """One value for each channel, in a shape that broadcasts to that of `x`."""
    return 0 if each is None else each.float().reshape([-1] + [1] * (x.dim() - 1 - axis % x.dim()))


def _inverse(scale: Number) -> Any:
    """PyTorch multiplies by the reciprocal, which can round otherwise than a division."""
    return 1.0 / _float(scale)


def _shifted(x: Tensor, offset: Number) -> Tensor:
    return x + _float(offset) if isinstance(offset, Tensor) or offset else x


def _codes(x: Tensor, scale: Number, zero: Number) -> Tensor:
    """The nearest point of the grid, before it is clamped."""
    return _shifted((x.float() * _inverse(scale)).round(), zero)


def _values(codes: Tensor, scale: Number, zero: Number) -> Tensor:
    values: Tensor = _shifted(codes.float(), -_float(zero)) * _float(scale)
    return values


def _clamped(codes: Tensor, low: Number, high: Number) -> Tensor:
    if isinstance(low, Tensor) or isinstance(high, Tensor):
        return codes.clamp(_single(low), _single(high))
    return F.hardtanh(codes, low, high)  # One kernel, where `clamp` is two.


def _quantize(x: Tensor, scale: Number, zero: Number, low: Any, high: Any, dtype: torch.dtype) -> Tensor:
    return _clamped(_codes(x, _single(scale), _single(zero)), low, high).to(dtype)


def _dequantize(x: Tensor, scale: Number, zero: Number, *_: Any, out_dtype: torch.dtype | None = None) -> Tensor:
    return _values(x, _single(scale), _single(zero)).to(out_dtype or torch.float32)


def _quantize_channels(x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int, dtype: Any) -> Tensor:
    return _clamped(_codes(x, _along(axis, x, scales), _along(axis, x, zeros)), low, high).to(dtype)


def _dequantize_channels(x: Tensor, scales: Tensor, zeros: Any, axis: int, *_: Any, out_dtype: Any = None) -> Tensor:
    return _values(x, _along(axis, x, scales), _along(axis, x, zeros)).to(out_dtype or torch.float32)


def _fake_quantize_channels(x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int) -> Tensor:
    return _fake_quantize(x, _along(axis, x, scales), _along(axis, x, zeros), low, high)[0].float()


def _quantize_tokens(x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: torch.dtype) -> Tensor:
    """Unlike the others, it rounds after adding the zero point."""
    return _clamped(_shifted(x * _inverse(scales), zeros).round(), low, high).to(dtype)


def _dequantize_tokens(x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, _: Any, dtype: Any) -> Tensor:
    return _values(x, scales, zeros).to(dtype)


def _groups(x: Tensor, scales: Tensor, zeros: Tensor | None, size: int) -> tuple[Tensor, Any, Any]:
    """A row for each group, with its scale and its zero point."""
    rows = x.reshape(-1, min(size, x.shape[-1]))
    return rows, _along(0, rows, scales), _along(0, rows, zeros)


def _quantize_groups(x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: Any, size: int) -> Tensor:
    return _quantize_tokens(*_groups(x, scales, zeros, size), low, high, dtype).reshape(x.shape)


def _dequantize_groups(
    x: Tensor, scales: Tensor, zeros: Tensor | None, low: int, high: int, _: Any, size: int, dtype: torch.dtype
) -> Tensor:
    return _values(*_groups(x, scales, zeros, size)).to(dtype).reshape(x.shape)


def _range(x: Tensor, dims: tuple[int, ...] = ()) -> tuple[Tensor, Tensor]:
    """The lowest and the highest value, with zero between them."""
    x = x if dims else x.reshape(-1)
    return x.amin(dims, keepdim=True).clamp(max=0), x.amax(dims, keepdim=True).clamp(min=0)


def _choose_grid(x: Tensor, low: int, high: int, smallest: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    least, most = _range(x)
    scale = ((most - least) / (high - low)).float().clamp(min=smallest)
    return scale.double(), (low - (least / scale).round()).clamp(low, high).long()


def _choose_symmetric_grid(x: Tensor, low: int, high: int, smallest: float, dtype: Any) -> tuple[Tensor, Tensor]:
    scale = (x.reshape(-1).abs().amax(0, keepdim=True) / ((high - low) / 2)).float().clamp(min=smallest)
    return scale.double(), torch.full((1,), 128 if dtype == torch.uint8 else 0)


def _choose_grid_of_tokens(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """An int8 grid for each row. The zero point is counted from whichever end of the range is further out."""
    least, most = _range(x, (-1,))
    scale = ((most - least) / 255).clamp(min=torch.finfo(torch.float32).eps)
    below, above = least / scale, most / scale
    zero = torch.where(below + above > 1, -128 - below, 127 - above)
    return scale.double(), zero.clamp(-128, 127).round().long()


_DECOMPOSED: dict[str, Callable[..., Any]] = {
    "choose_qparams.tensor": _choose_grid,
    "choose_qparams_symmetric.tensor": _choose_symmetric_grid,
    "choose_qparams_per_token_asymmetric.default": _choose_grid_of_tokens,
    **{f"quantize_per_tensor.{form}": _quantize for form in ("default", "tensor", "tensor2")},
    **{f"dequantize_per_tensor.{form}": _dequantize for form in ("default", "tensor", "tensor2")},
    "quantize_per_channel.default": _quantize_channels,
    "dequantize_per_channel.default": _dequantize_channels,
    "fake_quant_per_channel.default": _fake_quantize_channels,
    "quantize_per_token.default": _quantize_tokens,
    "dequantize_per_token.default": _dequantize_tokens,
    "quantize_per_channel_group.default": _quantize_groups,
    "dequantize_per_channel_group.default": _dequantize_groups,
    "convert_element_type.no_fuse": Tensor.to,
}


def library_rules() -> dict[Any, Callable[..., Any]]:
    """The rules for `torch.ops.quantized_decomposed`, whose ops exist only once their module has been imported."""
    rules = {}
    for name, rule in _DECOMPOSED.items():
        with suppress(AttributeError):
            rules[attrgetter(name)(torch.ops.quantized_decomposed)] = rule
    return rules


def _fake_quantize(x: Tensor, scale: Number, zero: Number, low: int, high: int) -> tuple[Tensor, Tensor]:
    """The values on the grid, and where they were not clamped."""
    codes = _codes(x, scale, zero)
    clamped = _clamped(codes, low, high)
    return _values(clamped, scale, zero).to(x.dtype), clamped == codes


@decomposes("fake_quantize_per_tensor_affine_cachemask")
def fake_quantize(x: Tensor, scale: float, zero: int, low: int, high: int) -> tuple[Tensor, Tensor]:
    return _fake_quantize(x, torch.full((), scale, dtype=torch.float32), zero, low, high)


@decomposes("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_quantize_if_enabled(x: Tensor, scale: Tensor, zero: Tensor, is_on: Tensor, low: int, high: int) -> Any:
    values, inside = _fake_quantize(x, _single(scale), _single(zero), low, high)
    is_off = is_on.reshape(()) < 1
    return torch.where(is_off, x, values), inside | is_off


@decomposes("fake_quantize_per_channel_affine_cachemask")
def fake_quantize_per_channel(x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int) -> Any:
    scale, zero = _along(axis, x, scales), _along(axis, x, zeros)
    if not zeros.is_floating_point():
        return _fake_quantize(x, scale, zero, low, high)
    codes = _shifted(x.float() * _inverse(scale), zero).round()
    return _values(codes.clamp(low, high), scale, zero).to(x.dtype), (codes >= low) & (codes <= high)


def _learned_grid(x: Tensor, scale: Tensor, zero: Tensor, axis: int | None, low: int, high: int) -> tuple[Any, Any]:
    zero = zero.round().clamp(low, high)
    return (_single(scale), _single(zero)) if axis is None else (_along(axis, x, scale), _along(axis, x, zero))


@decomposes("_fake_quantize_learnable_per_channel_affine")
def learned(x: Tensor, scale: Tensor, zero: Tensor, axis: int | None, low: int, high: int, factor: float = 1) -> Tensor:
    return _fake_quantize(x, *_learned_grid(x, scale, zero, axis, low, high), low, high)[0]


@decomposes("_fake_quantize_learnable_per_channel_affine_backward")
def learned_gradients(
    gradient: Tensor, x: Tensor, scale: Tensor, zero: Tensor, axis: int | None, low: int, high: int, factor: float = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Rounding passes the gradient straight through. `factor` scales those of the grid."""
    step, offset = _learned_grid(x, scale, zero, axis, low, high)
    values, inside = _fake_quantize(x, step, offset, low, high)
    dims = [dim for dim in range(x.dim()) if axis is None or dim != axis % x.dim()]

    def total(slopes: Tensor) -> Tensor:
        terms = gradient * slopes * factor
        return (terms.sum(dims) if dims else terms).reshape(scale.shape)

    return (
        gradient * inside,
        total(torch.where(inside, values - x, values) / step),
        total(torch.where(inside, 0, -step)),
    )


@decomposes("_fake_quantize_learnable_per_tensor_affine")
def learned_per_tensor(x: Tensor, scale: Tensor, zero: Tensor, *settings: Any) -> Tensor:
    return learned(x, scale, zero, None, *settings)


@decomposes("_fake_quantize_learnable_per_tensor_affine_backward")
def learned_gradients_per_tensor(gradient: Tensor, x: Tensor, scale: Tensor, zero: Tensor, *settings: Any) -> Any:
    """PyTorch rounds this zero point by adding a half and truncating, which moves a negative one up."""
    return learned_gradients(gradient, x, scale, (zero + 0.5).trunc(), None, *settings)


def _observed_grid(least: Tensor, most: Tensor, low: int, high: int, is_symmetric: bool) -> tuple[Tensor, Tensor]:
    """The scale and the zero point that PyTorch's fused observer chooses for a range."""
    least, most, half = least.clamp(max=0), most.clamp(min=0), (high - low) // 2
    is_centred = (least < 0) & (most > 0) & is_symmetric
    centred = torch.maximum(-least / (half + 1), most / half) * (2 * half + 1)
    scale = torch.where(is_centred, centred, most - least) / (high - low)
    zero = torch.where(is_centred, (low + high) / 2, low - least / scale)
    zero = torch.where(scale == 0, low if abs(low) < abs(high) else high, zero)
    return torch.where(scale == 0, 0.1, scale.clamp(min=_SMALLEST_SCALE)), zero.clamp(low, high).round()


@decomposes("_fused_moving_avg_obs_fq_helper_functional")
def observe_and_fake_quantize(
    x: Tensor,
    observes: Tensor,
    quantizes: Tensor,
    least: Tensor,
    most: Tensor,
    scale: Tensor,
    zero: Tensor,
    rate: float,
    low: int,
    high: int,
    axis: int,
    per_channel: bool = False,
    is_symmetric: bool = False,
) -> Any:
    """The values, where they were not clamped, and the new state of the observer."""
    rows = x.movedim(axis, 0).reshape(x.shape[axis], -1) if per_channel else x.reshape(1, -1)
    if least.numel() != rows.shape[0]:  # The first call would resize the state.
        return NotImplemented

    def averaged(old: Tensor, seen: Tensor) -> Tensor:
        seen = seen.reshape(old.shape).to(old.dtype)
        return torch.where(observes.reshape(()) != 0, torch.where(old.isinf(), seen, old.lerp(seen, rate)), old)

    least, most, is_on = averaged(least, rows.amin(1)), averaged(most, rows.amax(1)), quantizes.reshape(()) != 0
    new_scale, new_zero = _observed_grid(least, most, low, high, is_symmetric)
    scale, zero = torch.where(is_on, new_scale, scale), torch.where(is_on, new_zero, zero).to(zero.dtype)
    step, offset = (_along(axis, x, each) if per_channel else _single(each) for each in (scale, zero))
    values, inside = _fake_quantize(x, step, offset, low, high)
    return torch.where(is_on, values, x), inside | ~is_on, least, most, scale, zero


@decomposes("_weight_int8pack_mm")
def linear_of_int8_weights(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    return torch.mm(x, (codes.float() * scales[:, None]).to(x.dtype).T)
