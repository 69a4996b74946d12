"""Convolution and pooling, on images with one row for each pixel."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ttc.semantics.activation import activated
from ttc.semantics.api import models
from ttc.semantics.products import has_narrow_sums, left_factor, narrow_product, right_factor
from ttc.semantics.tensor import (
    ALL_FLOATS,
    BF8,
    BF16,
    FLOATS,
    ROW_MAJOR,
    SHARDINGS,
    TILE,
    TILE_SIZE,
    Config,
    Tensor,
    block_float,
    check,
    check_precise,
    computed,
    matrix_input,
    require,
)

Pair = list[int]
_SIZES = ("batch_size", "input_height", "input_width", "in_channels")
_COLUMNS = 8  # The cores that share an image's channels in block shards.


@dataclass(eq=False, kw_only=True)
class Prepared(Tensor):
    """A weight or bias that ttnn has rearranged for one convolution, and that is wrong for any other."""

    call: dict[str, Any]  # The settings of that convolution.
    output_dim: int  # The dimension of the output channels, which ttnn lays along the rows.

    def compressed(self) -> Prepared:
        """Cast to bfloat8_b, in which neighbours in a row share their exponent."""
        data = block_float(self.data.movedim(self.output_dim, -1), on_device=True).movedim(-1, self.output_dim)
        return replace(self, data=data, dtype=BF8, call=self.call | {"weights_dtype": BF8})


def _image(rows: torch.Tensor, batch: int, height: int, width: int, channels: int) -> torch.Tensor:
    return rows.reshape(batch, height, width, channels).permute(0, 3, 1, 2)


def _rows(image: torch.Tensor) -> torch.Tensor:
    return image.permute(0, 2, 3, 1).reshape(1, 1, -1, image.shape[1])


def _check_raw(x: Tensor) -> None:
    require(not x.on_device and x.layout == ROW_MAJOR, "raw weights and biases must be on the host, in row-major")
    require(x.dtype in FLOATS and len(x.shape) == 4, "raw weights and biases must be floats with four dimensions")


def _settings(call: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a convolution that decide how its weights are arranged, with its config's fields among them."""
    return {**call, **call["conv_config"].fields, "conv_config": None, "activation": None}


@models("prepare_conv_weights")
def prepare_weights(*, weight_tensor: Tensor, weights_format: str, **call: Any) -> Prepared:
    require(weights_format == "OIHW", "the weights must be OIHW")
    _check_raw(weight_tensor)
    return Prepared(weight_tensor.data, weight_tensor.dtype, TILE, call=_settings(call), output_dim=0)


@models("prepare_conv_transpose2d_weights")
def prepare_transposed_weights(*, weight_tensor: Tensor, weights_format: str, **call: Any) -> Prepared:
    require(weights_format == "IOHW", "the weights must be IOHW")
    _check_raw(weight_tensor)
    return Prepared(weight_tensor.data, weight_tensor.dtype, TILE, call=_settings(call), output_dim=1)


@models("prepare_conv_transpose2d_bias")
@models("prepare_conv_bias")
def prepare_bias(*, bias_tensor: Tensor, **call: Any) -> Prepared:
    _check_raw(bias_tensor)
    return Prepared(bias_tensor.data, bias_tensor.dtype, TILE, call=_settings(call), output_dim=-1)


def _with_narrow_sums(
    image: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, *window: Any, is_by_channels: bool
) -> torch.Tensor:
    """`F.conv2d`, as a product. A step takes a row of the window, or else the whole window in one core's channels."""
    stride, _, gaps, groups = window
    channels, down, across = weight.shape[1:]
    share = math.ceil(channels / (_COLUMNS * 8)) * 8 if is_by_channels and down * across > 1 else channels
    image, weight = image.unflatten(1, (groups, -1)), weight.unflatten(0, (groups, -1))
    image, weight = (F.pad(x, (0, 0, 0, 0, 0, -channels % share)).unflatten(2, (-1, share)) for x in (image, weight))
    for dim, size, step, gap in zip((4, 5), (down, across), stride, gaps, strict=True):
        image = image.unfold(dim, (size - 1) * gap + 1, step)[..., ::gap]
    batch, _, _, _, height, width, _, _ = image.shape
    left = image.permute(1, 0, 4, 5, 2, 6, 7, 3).reshape(groups, batch * height * width, -1)
    right = weight.permute(0, 2, 4, 5, 3, 1).flatten(1, 4)
    terms = share * across * (down if is_by_channels else 1)
    result = narrow_product(left, right, terms, None if bias is None else bias.reshape(groups, 1, -1))
    return result.permute(1, 0, 2).reshape(batch, height, width, -1).permute(0, 3, 1, 2)


def _checked_settings(image: Tensor, weight: Tensor, bias: Tensor | None, call: dict[str, Any]) -> dict[str, Any]:
    check(image, ALL_FLOATS, None)
    call = _settings(call) | {"input_dtype": image.dtype, "input_layout": image.layout, "has_bias": bool(bias)}
    for x in filter(None, (weight, bias)):
        if isinstance(x, Prepared):
            same = all(x.call[name] == call[name] for name in x.call.keys() & call.keys())
            require(same, "the weights were prepared for another convolution")
        else:
            _check_raw(x)
    is_depthwise = call["groups"] == call["in_channels"] == call["out_channels"]
    is_1d = call["kernel_size"][0] == call["input_height"] == 1
    hangs = is_depthwise and is_1d and not bias and call.get("config_tensors_in_dram")
    require(not hangs, "a depthwise 1-D convolution with no bias hangs the chip (tt-metal#47799); give it zeros")
    return call


@models("conv_transpose2d")
def conv_transpose2d(
    *, input_tensor: Tensor, weight_tensor: Tensor, bias_tensor: Tensor | None = None, **call: Any
) -> Tensor:
    """An ordinary convolution with the mirrored window, of the image with zeros between its pixels."""
    checked = _checked_settings(input_tensor, weight_tensor, bias_tensor, call)
    require(call["groups"] == 1, "only one group is modelled")
    require(not checked.get("full_inner_dim"), "with full_inner_dim, the kernel misreads weights that are in blocks")
    batch, height, width, channels = (call[name] for name in _SIZES)
    down, across = call["stride"]
    spaced = input_tensor.data.new_zeros(batch, (height - 1) * down + 1, (width - 1) * across + 1, channels)
    spaced[:, ::down, ::across] = input_tensor.data.reshape(batch, height, width, channels)
    padding, settings = [], (call[name] for name in ("kernel_size", "dilation", "padding", "output_padding"))
    for taps, gap, cut, more in zip(*settings, strict=True):
        padding += [(taps - 1) * gap - cut, (taps - 1) * gap - cut + more]
    ordinary = checked | {
        "input_height": spaced.shape[1],
        "input_width": spaced.shape[2],
        "stride": [1, 1],
        "padding": padding,
    }
    mirrored = weight_tensor.moved(weight_tensor.data.transpose(0, 1).flip(2, 3))
    return _convolve(
        input_tensor.moved(spaced), mirrored, bias_tensor, call["conv_config"].fields.get("activation"), ordinary
    )


@models("conv2d")
def conv2d(*, input_tensor: Tensor, weight_tensor: Tensor, bias_tensor: Tensor | None = None, **call: Any) -> Tensor:
    activation = call["conv_config"].fields.get("activation")
    call = _checked_settings(input_tensor, weight_tensor, bias_tensor, call)
    return _convolve(input_tensor, weight_tensor, bias_tensor, activation, call)


def _where_zero_hides(
    convolve: Callable[..., torch.Tensor], image: torch.Tensor, weight: torch.Tensor, bias: Any, *window: Any
) -> torch.Tensor:
    """A weight of zero hides any pixel, even one that is not finite."""
    result = convolve(image, weight, bias, *window)
    if image.isfinite().all():
        return result
    is_reached = convolve((~image.isfinite()).float(), weight.ne(0).float(), None, *window) > 0
    return torch.where(is_reached, result, convolve(image.nan_to_num(0, 0, 0), weight, bias, *window))


def _convolve(
    input_tensor: Tensor, weight_tensor: Tensor, bias_tensor: Tensor | None, activation: Any, call: dict[str, Any]
) -> Tensor:
    sizes = (call[name] for name in _SIZES)
    config = call.get("compute_config")
    image, weight = _image(left_factor(input_tensor, config), *sizes), right_factor(weight_tensor, config)
    bias = matrix_input(bias_tensor).flatten() if bias_tensor else None
    padding = call["padding"]
    if len(padding) == 2:
        vertical, horizontal = padding
        padding = vertical, vertical, horizontal, horizontal
    top, bottom, left, right = padding
    image = F.pad(image, (left, right, top, bottom))
    is_by_channels = call.get("shard_layout") in SHARDINGS[1:]
    convolve = partial(_with_narrow_sums, is_by_channels=is_by_channels) if has_narrow_sums(config) else F.conv2d
    window = (call["stride"], 0, call["dilation"], call["groups"])
    result = _where_zero_hides(convolve, image, weight, bias, *window)
    return computed(activated(_rows(result), [activation]), call.get("dtype", input_tensor.dtype))


@models("experimental.conv3d")
def conv3d(
    *, input_tensor: Tensor, weight_tensor: Tensor, bias_tensor: Tensor | None = None, config: Config, **call: Any
) -> Tensor:
    """The weight's rows go by block of input channels, then by tap, and then by channel."""
    check(input_tensor, FLOATS, ROW_MAJOR)
    for x in filter(None, (weight_tensor, bias_tensor)):
        check(x, (input_tensor.dtype,))
    check_precise(compute := call.get("compute_kernel_config"))
    blocks = right_factor(weight_tensor, compute).unflatten(0, (-1, *call["kernel_size"], config.fields["C_in_block"]))
    weight = blocks.permute(5, 0, 4, 1, 2, 3).flatten(1, 2)
    bias = matrix_input(bias_tensor).flatten() if bias_tensor else None
    window = call["stride"], call["padding"], call.get("dilation", 1)
    result = _where_zero_hides(F.conv3d, matrix_input(input_tensor).movedim(-1, 1), weight, bias, *window)
    return computed(result.movedim(1, -1), call["dtype"], ROW_MAJOR)


def _pooled_image(
    x: Tensor, *, batch_size: int, input_h: int, input_w: int, channels: int, **call: Any
) -> torch.Tensor:
    check(x, (BF16,), None)
    is_whole = channels < TILE_SIZE or channels % TILE_SIZE == 0
    require(is_whole or call.get("output_layout", ROW_MAJOR) == ROW_MAJOR, "the cores would get the wrong channels")
    return _image(x.values, batch_size, input_h, input_w, channels)


@models("max_pool2d")
def max_pool2d(
    x: Tensor, *, kernel_size: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool = False, **call: Any
) -> Tensor:
    pooled = F.max_pool2d(_pooled_image(x, **call), kernel_size, stride, padding, dilation, ceil_mode)
    return computed(_rows(pooled), BF16, call.get("output_layout", ROW_MAJOR))


@models("avg_pool2d")
def avg_pool2d(
    x: Tensor,
    *,
    kernel_size: Pair,
    stride: Pair,
    padding: Pair,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    compute_kernel_config: Config | None = None,
    **call: Any,
) -> Tensor:
    check_precise(compute_kernel_config)
    window = (kernel_size, stride, padding)
    pooled = F.avg_pool2d(_pooled_image(x, **call), *window, ceil_mode, count_include_pad, divisor_override)
    return computed(_rows(pooled), BF16, call.get("output_layout", ROW_MAJOR))
