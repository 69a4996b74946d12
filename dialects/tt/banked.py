"""The product for decoding: one row of tiles times a weight whose columns are dealt out to DRAM's banks.

One core beside each bank reads only that bank, in long bursts. So it is for products that wait for their weights.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import ceil_div, shape_of
from ttc.dialects.tt.activation import PRODUCT_ACTIVATIONS
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.blocking import REGISTERS, over_banks
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import along_a_row
from ttc.dialects.tt.matmul import product_of
from ttc.dialects.tt.parameters import ALL_FLOATS, FLOATS, WEIGHTS, Activation, Operand, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import Blocking, Product, buffer_bytes, product_time
from ttc.dialects.tt.types import TILE_SIZE, Place, Spec, spec_of, tile_bytes


def banked_blocking(product: Product, banks: int, depth: int) -> Blocking:
    width = ceil_div(product.sizes[2], banks)
    return Blocking("lhs", (1, width), (1, width, depth), (1, min(width, REGISTERS[product.sums])))


def banked_bytes(product: Product, blocking: Blocking) -> int:
    """The kernel keeps a third step of the weight, and its part of the result before it sends that to the shards."""
    _, width, depth = blocking.block
    more = width * (depth * tile_bytes(product.rhs.dtype) + tile_bytes(product.result.dtype))
    return buffer_bytes(product, blocking) + more


class BankedLinearOp(TtOp):
    """`tt.linear` of at most 32 rows, whose weight and bias lie `over_banks`. `depth` is the tiles of each step.

    %y = tt.banked_linear(%x, %w, columns=8, banks=12, depth=2)
        : !tt.tensor<1x768xbf16, tile, l1_width_sharded<8x1, 1x3>>
    """

    name = "tt.banked_linear"
    ttnn = "linear"
    takes_compute_config = takes_fast_math = takes_result_dtype = has_fixed_shards = True
    takes_memory_config = False

    input = operand(dtypes=ALL_FLOATS, min_rank=2)
    weight = operand(dtypes=WEIGHTS)
    bias = operand("Tensor?", keyword=True, dtypes=FLOATS)
    activation = Activation("str?", None, keyword=True, spellings=PRODUCT_ACTIVATIONS)
    columns = Parameter("int", keyword=True)  # Of the device's grid.
    banks = Parameter("int", keyword=True)
    depth = Parameter("int", keyword=True)

    def result_shape(self) -> tuple[int, ...]:
        x, weight = spec_of(self.input), shape_of(self.weight)
        require(len(weight) == 2 and x.shape[-1:] == weight[:1], f"cannot multiply {list(x.shape)} by {list(weight)}")
        require(x.tiles[0] == 1 and not any(size % TILE_SIZE for size in weight), "needs one row of whole tiles")
        require(self.bias is None or shape_of(self.bias) == weight[1:], "the bias must be one row")
        require(min(self.columns, self.banks, self.depth) > 0, "needs a core, a bank and a tile for each step")
        return (*x.shape[:-1], weight[1])

    def result_spec(self) -> Spec:
        return along_a_row(super().result_spec(), self.columns)

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place:
        spec = spec_of(arguments[needs.name])
        return (along_a_row(spec, self.columns) if needs.name == "input" else over_banks(spec, self.banks)).place

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        product = product_of(self, run, target)
        return banked_bytes(product, banked_blocking(product, self.banks, self.depth))

    def time(self, run: Run, target: Target) -> float:
        product = product_of(self, run, target)
        return product_time(product, banked_blocking(product, self.banks, self.depth), target)
