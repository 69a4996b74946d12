"""Group norm of channels-last images, and the way in which ttnn spreads it over the cores."""

from __future__ import annotations

from typing import Any, NamedTuple

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, divisors, rank_of, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import BF16_ONLY, Grid, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.rates import overlapped, rates_of
from ttc.dialects.tt.timing.streams import traffic_time
from ttc.dialects.tt.types import TILE_SIZE, DType, Layout, Memory, tile_bytes

_MOST_GROUPS = 16  # For each core, which keeps their running sums in its registers.
_BLOCK_TILES = 16  # What a core's buffers hold of its share at a time, where the sizes allow that many.


class GroupNormSpread(NamedTuple):
    """Each core has whole groups in whole tiles, and either an equal part of one image or some whole images."""

    grid: tuple[int, int]
    channel_cores: int
    pixel_cores: int

    @property
    def cores(self) -> int:
        return self.channel_cores * self.pixel_cores


def _divides_images(cores: int, rows: int, batch: int, tiles: int) -> bool:
    """Whether cores that are counted down columns of `rows` can take equal parts of images of so many rows of tiles.

    One image's cores must form a rectangle: ttnn accepts other shapes, and then multicasts to the wrong cores.
    """
    each, spare = divmod(cores, batch)
    return not spare and tiles % each == 0 and (each % rows == 0 or rows % each == 0)


def group_norm_spread(shape: Shape, groups: int, target: Target) -> GroupNormSpread | None:
    """The spread over the most cores, for images of [batch, 1, pixels, channels], or None if the kernel has none."""
    batch, _, pixels, channels = shape
    if pixels % TILE_SIZE or channels % TILE_SIZE:
        return None
    spreads = []
    for columns in range(1, target.grid[0] + 1):
        # ttnn divides the channels as finely as a row of cores allows. Any further columns take other pixels.
        across = max(count for count in divisors(groups) if count <= columns and channels % (count * TILE_SIZE) == 0)
        if columns % across or groups // across > _MOST_GROUPS:
            continue
        for rows in range(1, target.grid[1] + 1):
            down = columns // across * rows
            if batch % down == 0 or _divides_images(down, rows, batch, pixels // TILE_SIZE):
                spreads.append(GroupNormSpread((columns, rows), across, down))
    return max(spreads, key=lambda spread: (spread.cores, spread.channel_cores), default=None)


_AFFINE: dict[str, Any] = {"keyword": True, "dtypes": BF16_ONLY, "layout": Layout.ROW_MAJOR, "memories": (Memory.DRAM,)}


class GroupNormOp(TtOp):
    """Normalise each group of channels of [batch, 1, pixels, channels] images. Weight and bias are in rows of 32.

        %y = tt.group_norm(%x, weight=%w, bias=%b, num_groups=8, epsilon=1.0e-05)
            : !tt.tensor<2x1x256x64xbf16, tile, dram>

    This is the kernel that makes two passes in float32, and then rounds each mean to bfloat16. ttnn's other one sums in
    bfloat16, and is what runs, whatever the call says, if the pixels fill no whole tiles.
    """

    name = "tt.group_norm"
    takes_compute_config = True
    fixed_arguments = {"use_welford": "True", "inplace": "False"}

    input = operand(dtypes=BF16_ONLY)
    weight = operand("Tensor?", **_AFFINE)
    bias = operand("Tensor?", **_AFFINE)
    num_groups = Parameter("int", keyword=True)
    epsilon = Parameter("float", keyword=True)
    core_grid = Grid("int[]?", None, keyword=True)
    num_out_blocks = Parameter("int?", None, keyword=True)  # In how many steps a core goes through an image.

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(shape) == 4 and shape[1] == 1, "needs images of [batch, 1, pixels, channels]")
        require(shape[2] % TILE_SIZE == shape[3] % TILE_SIZE == 0, "pixels and channels must fill whole tiles")
        require(self.num_groups > 0 and shape[3] % self.num_groups == 0, "the groups must divide the channels")
        in_rows = (1, 1, shape[3] // TILE_SIZE, TILE_SIZE)
        require(all(shape_of(x) == in_rows for x in self.operands[1:]), f"weight and bias must be {list(in_rows)}")
        return shape

    def dimension_labels(self) -> Signature:
        images = ("batch", None, None, None)
        return Signature([images, *((None,) * rank_of(value) for value in self.operands[1:])], images)

    def _spread(self, target: Target) -> GroupNormSpread:
        spread = group_norm_spread(shape_of(self.input), self.num_groups, target)
        return spread or GroupNormSpread((1, 1), 1, 1)  # Which ttnn then rejects, with its reason.

    def _share(self, target: Target) -> tuple[int, int]:
        """A core's rows of tiles in one image, and its columns."""
        batch, _, pixels, channels = shape_of(self.input)
        spread = self._spread(target)
        return pixels // TILE_SIZE // ceil_div(spread.pixel_cores, batch), channels // TILE_SIZE // spread.channel_cores

    @property
    def _group_size(self) -> int:
        return int(shape_of(self.input)[3] // self.num_groups)

    def configs(self, target: Target) -> list[Config]:
        height, width = self._share(target)
        group_width = min(ceil_div(self._group_size, TILE_SIZE) + 1, width)  # It may start inside a tile.
        block = max(rows for rows in divisors(height) if rows == 1 or rows * group_width <= _BLOCK_TILES)
        settings = {"core_grid": self._spread(target).grid, "num_out_blocks": height // block}
        # Three blocks, the weight and the bias, and for each group its mask and three statistics.
        tiles = 3 * block * group_width + 2 * width + width * TILE_SIZE // self._group_size * (group_width + 3) + 16
        return [Config(settings, l1_bytes=tiles * tile_bytes(DType.BF16)), Config(settings, shares_l1=False)]

    def time(self, run: Run, target: Target) -> float:
        """A guess: it reads the images three times, and takes four steps for each group that has part of a tile."""
        rates, (x, *_), (result,) = rates_of(target).streams, run.operands, run.results
        tiles = x.tiles[0] * x.tiles[1] / self._spread(target).cores
        each_tile = rates.norm + 4 * ceil_div(TILE_SIZE, self._group_size) * rates.elementwise
        traffic = traffic_time((x, x, x, result), target)
        return rates.launch + rates.dram_latency + overlapped(traffic, tiles * each_tile)
