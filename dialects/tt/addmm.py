"""A matrix product that adds a whole tensor to its result."""

from __future__ import annotations

from itertools import product as combinations

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, divisors, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.blocking import best_subblock
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import fastest_that_fit
from ttc.dialects.tt.parameters import BF16_ONLY, operand
from ttc.dialects.tt.target import NOT_GRAYSKULL, Target
from ttc.dialects.tt.timing.products import Blocking, Product, buffer_bytes, product_time
from ttc.dialects.tt.timing.streams import traffic_time
from ttc.dialects.tt.types import TILE_SIZE, DType, tile_bytes

_LONGEST_SIDE = 8  # Of a block, in tiles. That is ttnn's default.


def _sides(size: int) -> list[int]:
    return [side for side in divisors(size) if side <= _LONGEST_SIDE]


def _product(run: Run) -> Product:
    lhs, rhs, *_ = run.operands
    return Product(lhs, rhs, run.results[0], run.passes, has_bias=True, activation=0)


def _shares(product: Product, target: Target) -> tuple[int, int]:
    """The rows and columns of each core. The kernel lays the result's longer side along the grid's rows."""
    rows, _, columns = product.sizes
    down, across = target.grid if rows > columns else target.grid[::-1]
    return ceil_div(rows, down), ceil_div(columns, across)


class AddmmOp(TtOp):
    """`total + scale * (input @ weight) * factors`, where `factors` is one row. All sizes must be whole tiles.

        %y = tt.addmm(%x, %weight, 1.0, %total, %ones) : !tt.tensor<256x256xbf16, tile, dram>

    The product is not rounded to bfloat16 before the sum. `ttnn.addmm` and a full bias each take a second op.
    """

    name = "tt.addmm"
    ttnn = "experimental.dit_minimal_matmul_addcmul_fused"
    takes_compute_config = has_general_form = True
    missing_on = NOT_GRAYSKULL

    input = operand(dtypes=BF16_ONLY)
    weight = operand(dtypes=BF16_ONLY)
    scale = Parameter("float")
    total = operand(dtypes=BF16_ONLY)
    factors = operand(dtypes=BF16_ONLY)
    block = Parameter("int[]", (1, 1, 1), keyword=True)  # As in a `Blocking`.

    def result_shape(self) -> Shape:
        shape, weight = shape_of(self.input), shape_of(self.weight)
        fits = len(shape) == len(weight) == 2 and shape[1] == weight[0]
        require(fits, f"cannot multiply the matrix {list(shape)} by {list(weight)}")
        require(not any(size % TILE_SIZE for size in (*shape, *weight)), "the matrices must fill whole tiles")
        require(shape_of(self.total) == (shape[0], weight[1]), "the total must have the result's shape")
        require(shape_of(self.factors) == (1, weight[1]), "the factors must be one row")
        require(len(self.block) == 3 and min(self.block) > 0, "the block must be [rows, columns, depth]")
        return shape_of(self.total)

    def blocking(self, run: Run, target: Target) -> Blocking:
        height, width, depth = run.arguments["block"]
        subblock = best_subblock(height, width, DType.F32, is_sharded=False)
        return Blocking("both", _shares(_product(run), target), (height, width, depth), subblock)

    def configs(self, target: Target) -> list[Config]:
        planned = self.as_planned
        product = _product(planned)
        blocks = combinations(*map(_sides, (*_shares(product, target), product.sizes[1])))
        runs = {block: planned._replace(arguments={**planned.arguments, "block": block}) for block in blocks}
        sizes = {block: self.own_l1_bytes(run, target) for block, run in runs.items()}
        best = fastest_that_fit(sizes, lambda block: self.time(runs[block], target), target)
        return [Config({"block": block}, l1_bytes=sizes[block]) for block in best]

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """Beside a product's buffers, it has a second block of the result, and one of the total."""
        blocking = self.blocking(run, target)
        height, width, _ = blocking.block
        return buffer_bytes(_product(run), blocking) + 2 * height * width * tile_bytes(DType.BF16)

    def time(self, run: Run, target: Target) -> float:
        """No time is published. It is taken to be that of a linear that multicasts both, and of reading the total."""
        return product_time(_product(run), self.blocking(run, target), target) + traffic_time(run.operands[2:3], target)
