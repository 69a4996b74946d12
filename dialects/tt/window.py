"""Convolution and pooling. An image is [1, 1, batch * height * width, channels]: one row for each pixel.

Their kernels work on shards in L1. From DRAM and with no sharding asked for, ttnn cuts an image into slices that fit.
Its lookup tables go to DRAM, so that these ops also run on a device that was opened without `l1_small_size`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter
from ttc.dialects.tensors import Shape, shape_of
from ttc.dialects.tt.activation import PRODUCT_ACTIVATIONS, require_activations
from ttc.dialects.tt.base import (
    BF16_ONLY,
    FLOATS,
    ON_DEVICE,
    WEIGHTS,
    Operand,
    TtOp,
    is_prepared,
    operand,
    require,
    require_choice,
)
from ttc.dialects.tt.types import SHARDED, TILE_SIZE, DType, Layout, Memory, PreparedType, Spec


def padding_sides(padding: Sequence[int]) -> Sequence[Sequence[int]]:
    """[[top, bottom], [left, right]], from either form that ttnn takes."""
    return (padding[:2], padding[2:]) if len(padding) == 4 else [(amount, amount) for amount in padding]


def _window_count(size: int, kernel: int, stride: int, dilation: int, before: int, after: int, ceil_mode: bool) -> int:
    span = before + size + after - dilation * (kernel - 1) - 1
    require(span >= 0, "the window is larger than the image")  # In ceil mode, ttnn would crash.
    count = (span + (stride - 1 if ceil_mode else 0)) // stride + 1
    return count - 1 if ceil_mode and (count - 1) * stride >= before + size else count


def _result_rows(op: TtOp, height: int, width: int, channels: int) -> int:
    given = {"dilation": (1, 1), "ceil_mode": False, **op.arguments}
    kernel, stride, padding, dilation = (given[name] for name in ("kernel_size", "stride", "padding", "dilation"))
    require(len(kernel) == len(stride) == len(dilation) == 2, "a window has two dimensions")
    require(len(padding) in (2, 4), "the padding must be [height, width] or [top, bottom, left, right]")
    sides = padding_sides(padding)
    require(min(*kernel, *stride, *dilation) > 0 and min(padding) >= 0, "a window's sizes must be positive")
    batch: int = given["batch_size"]
    require(shape_of(op.operands[0]) == (1, 1, batch * height * width, channels), "needs one row for each pixel")
    rows, columns = (
        _window_count(size, kernel[i], stride[i], dilation[i], sides[i][0], sides[i][1], given["ceil_mode"])
        for i, size in enumerate((height, width))
    )
    return batch * rows * columns


class ConvGeometry(TtOp):
    """What a convolution and the preparation of its weights must agree on."""

    takes_compute_config = True

    in_channels = Parameter("int", keyword=True)
    out_channels = Parameter("int", keyword=True)
    batch_size = Parameter("int", keyword=True)
    input_height = Parameter("int", keyword=True)
    input_width = Parameter("int", keyword=True)
    kernel_size = Parameter("int[]", keyword=True)
    stride = Parameter("int[]", keyword=True)
    padding = Parameter("int[]", keyword=True)
    dilation = Parameter("int[]", keyword=True)
    groups = Parameter("int", keyword=True)
    # With this, ttnn takes the whole image, and shards it in this way whatever it gets.
    shard_layout = Parameter("str?", None, keyword=True)
    block_rows = Parameter("int", 0, keyword=True)  # How many pixels a core unrolls at a time, if not all of its own.
    weights_dtype = Parameter("str?", None, keyword=True)  # If not the image's.

    @property
    def is_pointwise(self) -> bool:
        return bool(self.kernel_size == self.stride == (1, 1) and not any(self.padding))

    def verify_(self) -> None:
        require_choice(self.shard_layout or "height", list(SHARDED))
        require_choice(self.weights_dtype or DType.BF16, WEIGHTS)
        super().verify_()


_RAW_WEIGHT: dict[str, Any] = {"dtypes": FLOATS, "layout": Layout.ROW_MAJOR, "memories": (Memory.HOST,)}


class Conv2dOp(ConvGeometry):
    """Weight and bias are either as PyTorch has them and on the host, or prepared."""

    name = "tt.conv2d"

    input_tensor = operand(keyword=True, dtypes=FLOATS, layout=None, memories=(Memory.DRAM,))
    weight_tensor = operand(keyword=True, **_RAW_WEIGHT)
    bias_tensor = operand("Tensor?", keyword=True, **_RAW_WEIGHT)
    activation = Parameter("str?", None, keyword=True)

    def tensors(self) -> Iterator[tuple[Operand, SSAValue]]:
        """Tiles would pad a few channels to 32, and L1 has to hold that padding too."""
        for needs, value in super().tensors():
            if needs.name == "input_tensor":
                layout = Layout.ROW_MAJOR if self.in_channels < TILE_SIZE else None
                needs = replace(needs, layout=layout, memories=ON_DEVICE if self.shard_layout else needs.memories)
            yield needs, value

    def default_memory(self, needs: Operand, first: Spec) -> Memory:
        return SHARDED.get(self.shard_layout, Memory.DRAM)

    def verify_operand(self, value: SSAValue) -> None:
        if value is self.input_tensor or not is_prepared(value):
            super().verify_operand(value)

    def result_spec(self) -> Spec:
        require_activations([self.activation], PRODUCT_ACTIVATIONS)
        divides = self.groups > 0 and self.in_channels % self.groups == self.out_channels % self.groups == 0
        require(divides, "the groups must divide the channels")
        raw_shapes = (
            (self.out_channels, self.in_channels // self.groups, *self.kernel_size),
            (1, 1, 1, self.out_channels),
        )
        for value, shape in zip((self.weight_tensor, self.bias_tensor), raw_shapes, strict=True):
            require(value is None or is_prepared(value) or shape_of(value) == shape, f"needs a tensor of {list(shape)}")
        return super().result_spec()._replace(layout=Layout.TILE)

    def result_shape(self) -> Shape:
        return (1, 1, _result_rows(self, self.input_height, self.input_width, self.in_channels), self.out_channels)


class PrepareConvOp(ConvGeometry):
    takes_memory_config = False

    input_layout = Parameter("str", keyword=True)

    def inferred_types(self) -> Sequence[Attribute]:
        require_choice(self.input_layout, list(Layout))
        return [PreparedType()]


class PrepareConvWeightsOp(PrepareConvOp):
    name = "tt.prepare_conv_weights"
    fixed_arguments = {"weights_format": '"OIHW"', "input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    weight_tensor = operand(keyword=True, **_RAW_WEIGHT)
    has_bias = Parameter("bool", keyword=True)


class PrepareConvBiasOp(PrepareConvOp):
    name = "tt.prepare_conv_bias"
    fixed_arguments = {"input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    bias_tensor = operand(keyword=True, **_RAW_WEIGHT)


class PoolOp(TtOp):
    """Only bfloat16 kernels exist."""

    fixed_arguments = {"config_tensor_in_dram": "True", "reallocate_halo_output": "False"}

    input = operand(dtypes=BF16_ONLY, layout=None, memories=(Memory.DRAM, *SHARDED.values()))
    batch_size = Parameter("int", keyword=True)
    input_h = Parameter("int", keyword=True)
    input_w = Parameter("int", keyword=True)
    channels = Parameter("int", keyword=True)
    kernel_size = Parameter("int[]", keyword=True)
    stride = Parameter("int[]", keyword=True)
    padding = Parameter("int[]", keyword=True)
    ceil_mode = Parameter("bool", keyword=True)
    output_layout = Parameter("str", Layout.ROW_MAJOR.value, keyword=True)

    def result_spec(self) -> Spec:
        require_choice(self.output_layout, list(Layout))
        return super().result_spec()._replace(layout=Layout(self.output_layout))

    def result_shape(self) -> Shape:
        return (1, 1, _result_rows(self, self.input_h, self.input_w, self.channels), self.channels)


class MaxPool2dOp(PoolOp):
    name = "tt.max_pool2d"

    dilation = Parameter("int[]", keyword=True)


class AvgPool2dOp(PoolOp):
    name = "tt.avg_pool2d"
    takes_compute_config = True

    count_include_pad = Parameter("bool", keyword=True)
    divisor_override = Parameter("int?", None, keyword=True)
