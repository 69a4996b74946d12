"""Pooling, and what it shares with convolution. An image is [1, 1, pixels, channels]: one row for each pixel.

The kernels work on shards in L1. Given an image in DRAM and no sharding, ttnn cuts the image into slices that fit.
The kernels' lookup tables go to DRAM, so that these ops also run on a device that was opened without `l1_small_size`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from typing import Any

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, rank_of, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature, Split, SplitPlan
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import (
    BF16_ONLY,
    Choice,
    operand,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.windows import pooling_time
from ttc.dialects.tt.types import (
    HALF_TILE,
    SHARDED,
    TTNN_LAYOUTS,
    Layout,
    Memory,
    Spec,
)


def padding_sides(padding: Sequence[int]) -> Sequence[Sequence[int]]:
    """[[top, bottom], [left, right]], from ttnn's [top, bottom, left, right] or [height, width]."""
    if len(padding) == 4:
        top, bottom, left, right = padding
        return (top, bottom), (left, right)
    return [(amount, amount) for amount in padding]


def _window_count(size: int, kernel: int, stride: int, dilation: int, before: int, after: int, ceil_mode: bool) -> int:
    span = before + size + after - dilation * (kernel - 1) - 1
    require(span >= 0, "the window is larger than the image")  # In ceil mode, ttnn would crash.
    if not ceil_mode:
        return span // stride + 1
    last = ceil_div(span, stride)
    starts_past_the_image = last * stride >= before + size
    return last if starts_past_the_image else last + 1


class WindowOp(TtOp):
    """An op that slides a window over the images in its first operand."""

    batch_size: Any
    kernel_size: Any
    stride: Any
    padding: Any

    def result_rows(self, size: Shape, channels: int, dilation: Sequence[int] = (1, 1), ceil_mode: bool = False) -> int:
        """How many windows all the images have together. `size` is one image's height and width."""
        kernel, stride, padding = self.kernel_size, self.stride, self.padding
        require(len(kernel) == len(stride) == len(dilation) == 2, "a window has two dimensions")
        require(len(padding) in (2, 4), "the padding must be [height, width] or [top, bottom, left, right]")
        require(min(*kernel, *stride, *dilation) > 0 and min(padding) >= 0, "a window's sizes must be positive")
        batch: int = self.batch_size
        fits = shape_of(self.operands[0]) == (1, 1, batch * math.prod(size), channels)
        require(fits, "needs one row for each pixel")
        rows, columns = (
            _window_count(size[dim], kernel[dim], stride[dim], dilation[dim], before, after, ceil_mode)
            for dim, (before, after) in enumerate(padding_sides(padding))
        )
        return batch * rows * columns

    def dimension_labels(self) -> Signature:
        pixels = (None, None, "pixels", None)
        return Signature([pixels, *((None,) * rank_of(value) for value in self.operands[1:])], pixels)

    def plan_split(self, position: int, split: Split, chips: int) -> SplitPlan | None:
        """Each chip must have whole images."""
        if split.before > 1 or self.batch_size % split.units:
            return None
        return super().plan_split(position, split, chips)

    def arguments_for_share(self, plan: SplitPlan, chips: int) -> dict[str, Any]:
        if (split := plan.operands[0]) is None:
            return {}
        return {"batch_size": split.share(self.batch_size, chips)}


class PoolOp(WindowOp):
    """The maximum or the mean of each window. Only bfloat16 kernels exist. The result is sharded like the image.

    %y = tt.max_pool2d(%x, batch_size=1, input_h=8, input_w=8, channels=16, kernel_size=[2, 2], stride=[2, 2],
        padding=[0, 0], ceil_mode=false, dilation=[1, 1]) : !tt.tensor<1x1x16x16xbf16, row_major, dram>

    Past half a tile of channels, the result must be in tiles: in rows, the kernel writes beyond a shard whose width
    ends in half a tile, over the next tensor. Past a whole tile, the channels must fill their tiles, or the cores get
    the wrong ones.
    """

    layout_setting = "output_layout"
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
    dilation: Any = (1, 1)
    output_layout = Choice("str", Layout.ROW_MAJOR.value, keyword=True, spellings=TTNN_LAYOUTS)

    @property
    def gives_either_layout(self) -> bool:
        return bool(self.channels <= HALF_TILE)

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(layout=Layout(self.output_layout))

    def result_shape(self) -> Shape:
        rows = self.result_rows((self.input_h, self.input_w), self.channels, self.dilation, self.ceil_mode)
        return (1, 1, rows, self.channels)

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        """Only a sharded image gives a result in L1. From DRAM, ttnn may work in slices, which it joins in DRAM."""
        return super().writable_l1(operand_shards) if operand_shards else []

    def time(self, run: Run, target: Target) -> float:
        return pooling_time(run.operands[0], run.results[0], self.kernel_size, target)


class MaxPool2dOp(PoolOp):
    name = "tt.max_pool2d"

    dilation = Parameter("int[]", keyword=True)


class AvgPool2dOp(PoolOp):
    name = "tt.avg_pool2d"
    takes_compute_config = True

    count_include_pad = Parameter("bool", keyword=True)
    divisor_override = Parameter("int?", None, keyword=True)
