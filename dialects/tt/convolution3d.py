"""Convolution of three dimensions. Each core gathers windows from interleaved rows, and keeps a block of weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, divisors, shape_of
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import FLOATS, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import tile_product_time
from ttc.dialects.tt.timing.rates import overlapped, rates_of
from ttc.dialects.tt.timing.streams import traffic_time
from ttc.dialects.tt.types import TILE_SIZE, DType, Layout, Memory, spec_of, tile_bytes
from ttc.dialects.tt.window import WindowOp

_WINDOWS_SHARE = 0.12  # The fraction of L1 for one row of tiles of windows. The kernel holds about three.
_WEIGHTS_SHARE = 0.35
_WIDEST = 4  # In tiles: the float32 sums that the matrix unit holds at a time.


def channels_per_core(channels: int, taps: int, dtype: DType, target: Target) -> int | None:
    """How many input channels one core can take, or None if there is no such share. Cores then add up their sums."""
    if channels % TILE_SIZE:
        return None
    tiles, room = channels // TILE_SIZE, _WINDOWS_SHARE * target.l1 / tile_bytes(dtype)
    shares = [share for share in divisors(tiles) if share * taps <= room and tiles // share <= target.cores]
    return max(shares) * TILE_SIZE if shares else None


def _block_count(sizes: Sequence[int], block: Sequence[int]) -> int:
    return math.prod(map(ceil_div, sizes, block))


class Conv3dOp(WindowOp):
    """A convolution of volumes of `input_size`, which have one row for each pixel as images do.

        %y = tt.conv3d(input_tensor=%x, weight_tensor=%w, batch_size=1, input_size=[4, 8, 8], kernel_size=[3, 3, 3],
            stride=[1, 1, 1], padding=[1, 1, 1], in_block=32) : !tt.tensor<1x1x256x32xbf16, row_major, dram>

    The weight has a column for each output channel. Its rows go by block of `in_block` input channels, then by tap, and
    then by channel. The bias is one row. If the columns filled no whole tiles, ttnn would pad the result's rows,
    and then fail to reshape them.
    """

    name = "tt.conv3d"
    ttnn = "experimental.conv3d"
    takes_compute_config = True

    input_tensor = operand(keyword=True, dtypes=FLOATS, layout=Layout.ROW_MAJOR)
    weight_tensor = operand(keyword=True, dtypes=FLOATS, memories=(Memory.DRAM,))
    bias_tensor = operand("Tensor?", keyword=True, dtypes=FLOATS, memories=(Memory.DRAM,))
    batch_size = Parameter("int", keyword=True)
    input_size = Parameter("int[]", keyword=True)
    kernel_size = Parameter("int[]", keyword=True)
    stride = Parameter("int[]", keyword=True)
    padding = Parameter("int[]", keyword=True)
    dilation = Parameter("int[]", (1, 1, 1), keyword=True)
    in_block = Parameter("int", keyword=True)
    out_block = Parameter("int", TILE_SIZE, keyword=True)  # How many output channels a core makes at a time,
    pixel_block = Parameter("int[]", (1, 1, 1), keyword=True)  # and for which depth, height and width.

    @property
    def out_channels(self) -> int:
        return shape_of(self.weight_tensor)[-1]

    @property
    def bias_shape(self) -> Shape:
        return (1, self.out_channels)

    filters_shape = bias_shape  # That in which a number for each output channel broadcasts to the weight.

    @property
    def _result_size(self) -> list[int]:
        dims = zip(self.input_size, self.kernel_size, self.stride, self.padding, self.dilation, strict=True)
        return [(size + 2 * border - (taps - 1) * gap - 1) // step + 1 for size, taps, step, border, gap in dims]

    def result_shape(self) -> Shape:
        sizes = (self.input_size, self.kernel_size, self.stride, self.dilation, self.pixel_block)
        require(all(len(values) == 3 for values in (*sizes, self.padding)), "a window has three dimensions")
        require(min(map(min, sizes)) > 0 and min(self.padding) >= 0, "a window's sizes must be positive")
        require(min(self._result_size) > 0, "the window is larger than the volume")
        rows, weight = shape_of(self.input_tensor), shape_of(self.weight_tensor)
        require(rows[:-1] == (1, 1, self.batch_size * math.prod(self.input_size)), "needs one row for each pixel")
        require(self.in_block > 0 and rows[-1] % self.in_block == 0, "`in_block` must divide the channels")
        require(
            weight[:-1] == (math.prod(self.kernel_size) * rows[-1],), "the weight needs a row for each tap's channel"
        )
        require(weight[-1] % TILE_SIZE == 0, "the output channels must fill whole tiles")
        require(not self.bias_tensor or shape_of(self.bias_tensor) == self.bias_shape, "the bias must be one row")
        return (1, 1, self.batch_size * math.prod(self._result_size), weight[-1])

    @property
    def _depth(self) -> int:
        """The tiles of one core's part of a window."""
        return ceil_div(math.prod(self.kernel_size) * self.in_block, TILE_SIZE)

    def _pixel_block(self) -> tuple[int, ...]:
        """Of the blocks of at most one row of tiles, the one of which the result has fewest, and then the widest."""
        ranges = [range(1, min(size, TILE_SIZE) + 1) for size in self._result_size]
        blocks = (block for block in product(*ranges) if math.prod(block) <= TILE_SIZE)
        return min(blocks, key=lambda block: (_block_count(self._result_size, block), -block[2], -block[1], block[0]))

    def configs(self, target: Target) -> list[Config]:
        """The weights stay while all the pixels pass, so the windows are gathered again for each block of them."""
        tile, pixels = tile_bytes(spec_of(self.result).dtype), self.ask_once(Conv3dOp._pixel_block)
        room = min(_WIDEST, _WEIGHTS_SHARE * target.l1 / tile / self._depth)
        width = max(tiles for tiles in divisors(self.out_channels // TILE_SIZE) if tiles <= max(room, 1))
        buffers = self._depth * (width + 4) * tile + 4 * width * tile_bytes(DType.F32)
        return [
            Config({"out_block": width * TILE_SIZE, "pixel_block": pixels}, l1_bytes=buffers),
            Config({"out_block": TILE_SIZE, "pixel_block": pixels}, shares_l1=False),
        ]

    def time(self, run: Run, target: Target) -> float:
        """A guess: each block's rows are gathered tap by tap, and then multiplied."""
        rates, volume = rates_of(target), run.operands[0]
        width, passes = run.arguments["out_block"] // TILE_SIZE, ceil_div(self.out_channels, run.arguments["out_block"])
        pixel_blocks = self.batch_size * _block_count(self._result_size, run.arguments["pixel_block"])
        blocks = ceil_div(pixel_blocks * passes * (volume.shape[-1] // self.in_block), target.cores)
        gathering = (
            TILE_SIZE * math.prod(self.kernel_size[:2]) * rates.streams.row + self._depth * rates.windows.own_tile
        )
        products = self._depth * width * tile_product_time(volume.dtype, volume.dtype, (1, width), run.passes, target)
        traffic = traffic_time([*run.tensors, *[volume] * passes * self.kernel_size[0]], target)
        return rates.windows.launch + overlapped(blocks * (gathering + products), traffic)
