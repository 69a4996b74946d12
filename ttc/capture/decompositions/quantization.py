"""Quantising and dequantising, as arithmetic. On a weight it then runs once, like any other."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from ttc.capture.decompositions.table import decomposes

Number = Tensor | float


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


def _quantize(x: Tensor, scale: Number, zero: Number, low: Any, high: Any, dtype: torch.dtype) -> Tensor:
    return _codes(x, _single(scale), _single(zero)).clamp(_single(low), _single(high)).to(dtype)


def _dequantize(x: Tensor, scale: Number, zero: Number, *_: Any, out_dtype: torch.dtype | None = None) -> Tensor:
    return _values(x, _single(scale), _single(zero)).to(out_dtype or torch.float32)


def _quantize_channels(x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int, dtype: Any) -> Tensor:
    return _codes(x, _along(axis, x, scales), _along(axis, x, zeros)).clamp(low, high).to(dtype)


def _dequantize_channels(x: Tensor, scales: Tensor, zeros: Any, axis: int, *_: Any, out_dtype: Any = None) -> Tensor:
    return _values(x, _along(axis, x, scales), _along(axis, x, zeros)).to(out_dtype or torch.float32)


def _fake_quantize_channels(x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int) -> Tensor:
    return _fake_quantize(x, _along(axis, x, scales), _along(axis, x, zeros), low, high)[0].float()


def _quantize_tokens(x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: torch.dtype) -> Tensor:
    """Unlike the others, it rounds after adding the zero point."""
    codes: Tensor = _shifted(x * _inverse(scales), zeros).round().clamp(low, high).to(dtype)
    return codes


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
    clamped = codes.clamp(low, high)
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


@decomposes("_weight_int8pack_mm")
def linear_of_int8_weights(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    return torch.mm(x, (codes.float() * scales[:, None]).to(x.dtype).T)
