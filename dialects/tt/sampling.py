"""Bilinear interpolation of [batch, height, width, channels] images. The kernels have only bfloat16."""

from __future__ import annotations

import math

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, rank_of, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import row_bytes
from ttc.dialects.tt.parameters import BF16_ONLY, FLOATS, Role, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.rates import overlapped, rates_of
from ttc.dialects.tt.timing.streams import traffic_time
from ttc.dialects.tt.timing.windows import pooling_time
from ttc.dialects.tt.types import TILE_SIZE, DType, Layout, Memory, spec_of

_EACH_POINT = 1500  # A guess, in nanoseconds: the core that reads a point's pixels has no floating-point unit.


class InterpolationOp(TtOp):
    takes_compute_config = True

    input = operand(layout=Layout.ROW_MAJOR, dtypes=BF16_ONLY)

    def check_images(self) -> None:
        require(rank_of(self.input) == 4, "needs images of [batch, height, width, channels]")
        require(shape_of(self.input)[-1] % TILE_SIZE == 0, "the channels must fill whole tiles")

    def dimension_labels(self) -> Signature:
        return self.splits_except(-3, -2, -1)


class UpsampleBilinearOp(InterpolationOp):
    """Enlarge by a whole factor for the height and one for the width, as PyTorch does without `align_corners`.

        %y = tt.upsample_bilinear(%x, [2, 3]) : !tt.tensor<1x8x12x32xbf16, row_major, dram>

    The images and the result must fit L1, and the kernel's tables need a device that was opened with `l1_small_size`.
    """

    name = "tt.upsample_bilinear"
    ttnn = "upsample"
    fixed_arguments = {"mode": '"bilinear"'}

    scale_factor = Parameter("int[]")

    def result_shape(self) -> Shape:
        self.check_images()
        require(len(self.scale_factor) == 2 and min(self.scale_factor) > 0, "needs two factors above zero")
        batch, height, width, channels = shape_of(self.input)
        return (batch, height * self.scale_factor[0], width * self.scale_factor[1], channels)

    @property
    def sums_dtype(self) -> DType:
        return DType.BF16

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """A core's pixels, once more with the lines above and below them, and those that it makes."""
        batch, height, width, _ = shape_of(self.input)
        pixels = ceil_div(batch * height * width, target.cores)
        return int(pixels * (2 + math.prod(self.scale_factor)) + 3 * (width + 2)) * row_bytes(spec_of(self.input))

    def time(self, run: Run, target: Target) -> float:
        return pooling_time(run.operands[0], run.results[0], (2, 2), target)


class GridSampleOp(InterpolationOp):
    """The images at the points of `grid`, which is [batch, height, width, 2] as in PyTorch. Outside them all is zero.

    %y = tt.grid_sample(%x, %grid, align_corners=false) : !tt.tensor<1x6x9x32xbf16, row_major, dram>
    """

    name = "tt.grid_sample"

    grid = operand(role=Role.COORDINATE, layout=Layout.ROW_MAJOR, dtypes=FLOATS, memories=(Memory.DRAM,))
    align_corners = Parameter("bool", keyword=True)

    def result_shape(self) -> Shape:
        self.check_images()
        (batch, *_, channels), points = shape_of(self.input), shape_of(self.grid)
        require(len(points) == 4 and points[::3] == (batch, 2), "needs a grid of [batch, height, width, 2]")
        return (*points[:3], channels)

    def factor_dtypes(self) -> set[str]:
        return {DType.BF16}

    def time(self, run: Run, target: Target) -> float:
        """Each point reads four pixels."""
        rates, (result,) = rates_of(target).streams, run.results
        points = ceil_div(math.prod(result.shape[:-1]), target.cores)
        each = max(_EACH_POINT, result.tiles[1] * rates.elementwise)
        traffic = 4 * traffic_time([result.at(run.operands[0].place)], target) + traffic_time([result], target)
        return rates.launch + rates.dram_latency + overlapped(points * each, traffic)
