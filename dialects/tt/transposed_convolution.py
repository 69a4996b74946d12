"""Transposed convolution. ttnn puts zeros between the pixels, and runs an ordinary convolution over that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, shape_of
from ttc.dialects.tt.convolution import RAW_WEIGHT, ConvolutionOp, PrepareConvOp
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.windows import halo_time
from ttc.dialects.tt.types import SHARDED, Place, Spec


class PrepareTransposedWeightsOp(PrepareConvOp):
    name = "tt.prepare_conv_transpose2d_weights"
    is_transposed = True
    fixed_arguments = {"weights_format": '"IOHW"', "input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    weight_tensor = operand(keyword=True, **RAW_WEIGHT)
    has_bias = Parameter("bool", keyword=True)
    output_padding = Parameter("int[]", keyword=True)


class PrepareTransposedBiasOp(PrepareConvOp):
    name = "tt.prepare_conv_transpose2d_bias"
    is_transposed = True
    fixed_arguments = {"input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    bias_tensor = operand(keyword=True, **RAW_WEIGHT)


class ConvTranspose2dOp(ConvolutionOp):
    """A transposed convolution of two dimensions, and of one group. Its raw weight has the input channels first.

    %y = tt.conv_transpose2d(input_tensor=%x, weight_tensor=%w, in_channels=64, out_channels=32, batch_size=1,
        input_height=8, input_width=8, kernel_size=[2, 2], stride=[2, 2], padding=[0, 0], dilation=[1, 1], groups=1,
        output_padding=[0, 0]) : !tt.tensor<1x1x256x32xbf16, tile, dram>
    """

    name = "tt.conv_transpose2d"
    is_transposed = True
    preparations = PrepareTransposedWeightsOp, PrepareTransposedBiasOp

    output_padding = Parameter("int[]", keyword=True)

    @property
    def _settings(self) -> Sequence[Any]:
        return self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding

    @property
    def _result_size(self) -> list[int]:
        dims = zip((self.input_height, self.input_width), *self._settings, strict=True)
        return [(size - 1) * step + (taps - 1) * gap + 1 - 2 * cut + more for size, taps, step, cut, gap, more in dims]

    def result_shape(self) -> Shape:
        require(all(len(pair) == 2 for pair in self._settings), "a window has two dimensions")
        require(self.groups == 1, "takes one group")
        require(min(*self.kernel_size, *self.stride, *self.dilation) > 0, "a window's sizes must be positive")
        reaches = zip(self.padding, self.kernel_size, self.dilation, strict=True)
        require(all(0 <= cut <= (taps - 1) * gap for cut, taps, gap in reaches), "the padding must be within a window")
        require(min(self._result_size) > 0 and min(self.output_padding) >= 0, "the result must have pixels")
        pixels = self.batch_size * self.input_height * self.input_width
        require(shape_of(self.input_tensor) == (1, 1, pixels, self.in_channels), "needs one row for each pixel")
        return (1, 1, self.batch_size * math.prod(self._result_size), self.out_channels)

    def _halo_pixels(self, cores: int) -> float:
        """With the zeros, there is one for each pixel of the result."""
        down, across = ((taps - 1) * gap for taps, gap in zip(self.kernel_size, self.dilation, strict=True))
        width = self._result_size[1]
        return float((ceil_div(shape_of(self.result)[2], cores) / width + down) * (width + across) + across)

    def _own_blocks(self, spec: Spec, target: Target) -> Place | None:
        return None

    def time(self, run: Run, target: Target) -> float:
        """The zeros are copied and multiplied like any pixel."""
        image = run.operands[0].at(Place(SHARDED[self.shard_layout or "height"]))
        return super().time(run, target) + (math.prod(self.stride) - 1) * halo_time(image, target)
