"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, shape_of
from ttc.dialects.tt.activation import PRODUCT_ACTIVATIONS
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.blocking import MULTICASTS, REGISTERS, best_blockings, compact_blocking, over_banks
from ttc.dialects.tt.declaration import stated_shards
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Labels, Signature, labels_from_the_end
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import bytes_per_core, in_blocks
from ttc.dialects.tt.parameters import (
    ALL_FLOATS,
    FLOATS,
    WEIGHTS,
    Activation,
    Grid,
    Operand,
    operand,
    require_choice,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import Blocking, Product, buffer_bytes, product_time
from ttc.dialects.tt.timing.rates import function_time
from ttc.dialects.tt.types import IN_DRAM, IN_L1, Place, Spec, spec_of

_LEFT_TO_TTNN = dict.fromkeys((*Blocking._fields, "input_shards"))
_LIKELY_IN_L1 = 0.25  # A tensor that takes less than this share of it.


def _likely_place(spec: Spec, target: Target) -> Place:
    return IN_L1 if bytes_per_core(spec.at(IN_L1), target) < _LIKELY_IN_L1 * target.l1 else IN_DRAM


def _as_read(dims: tuple[Any, ...], is_transposed: bool) -> tuple[Any, ...]:
    """A factor's sizes or labels, with the last two swapped if the product transposes it."""
    return (*dims[:-2], *dims[:-3:-1]) if is_transposed else dims


def product_of(op: TtOp, run: Run, target: Target) -> Product:
    lhs, rhs, *biases = run.operands
    activation = run.arguments.get("activation") or "relu"  # The packer does that one, at no cost.
    function = 0 if activation == "relu" else function_time([activation], target)
    transposes_lhs, transposes_rhs = (bool(run.arguments.get(name)) for name in ("transpose_a", "transpose_b"))
    lhs = lhs._replace(shape=_as_read(lhs.shape, transposes_lhs))
    rhs = rhs._replace(shape=_as_read(rhs.shape, transposes_rhs))
    return Product(lhs, rhs, run.results[0], run.passes, bool(biases), function, op.sums_dtype, transposes_lhs)


class ProductOp(TtOp):
    """The first operand times the second, summed over the dimension that they share.

    `multicast`, `per_core`, `block` and `subblock` are those of a `Blocking`. Without them, ttnn chooses.
    """

    takes_compute_config = takes_fast_math = takes_result_dtype = can_mix_floats = True
    splittable_weight = 1

    multicast = Parameter("str?", None, keyword=True)
    per_core = Parameter("int[]?", None, keyword=True)
    block = Parameter("int[]?", None, keyword=True)
    subblock = Parameter("int[]?", None, keyword=True)
    input_shards = Parameter("str?", None, keyword=True)  # Those in which the first operand must lie.
    banks = Parameter("int?", None, keyword=True)  # Of DRAM, if the weight and the bias lie `over_banks`.

    @property
    def is_batched(self) -> bool:
        """Whether the second operand is several matrices."""
        return any(size > 1 for size in shape_of(self.operands[1])[:-2])

    @property
    def transposes(self) -> bool:
        return bool(self.arguments.get("transpose_a") or self.arguments.get("transpose_b"))

    def verify_(self) -> None:
        super().verify_()
        require(not self.input_shards or stated_shards(self.input_shards), "input_shards must state shards")
        require(not self.banks or self.multicast in (None, "both"), "must multicast both to read a weight over banks")
        if self.multicast is None:
            return
        require_choice(self.multicast, MULTICASTS)
        sizes = [self.per_core or (), self.block or (), self.subblock or ()]
        require(list(map(len, sizes)) == [2, 3, 2] and min(map(min, sizes)) > 0, "needs per_core, block and subblock")
        nested = all(share % block == block % sub == 0 for share, block, sub in zip(*sizes, strict=False))
        require(nested, "each block must divide the one around it")
        require(math.prod(self.subblock) <= REGISTERS[self.sums_dtype], "the subblock must fit the registers")

    def _configs(self, product: Product, target: Target) -> Iterator[Config]:
        shards: dict[str, Any] = {"input_shards": str(product.lhs.place) if product.lhs.shards else None}
        if product.result.shards:
            shards["memory_config"] = str(product.result.place)
        for blocking in best_blockings(product, target):
            yield Config(blocking._asdict() | shards, l1_bytes=buffer_bytes(product, blocking))

    def _candidates(self, spec: Spec, target: Target) -> list[Spec]:
        """The first operand or the result: where it is likely to lie interleaved, and then in its shards."""
        shards = None if self.is_batched else in_blocks(spec, target)
        return [spec.at(place) for place in (_likely_place(spec, target), shards) if place]

    def configs(self, target: Target) -> list[Config]:
        """The best blockings with and without shards for the first operand and the result, and then ttnn's own."""
        product = product_of(self, self.as_planned, target)
        lefts, results = self._candidates(product.lhs, target), self._candidates(product.result, target)
        if product.transposes_lhs:  # The kernel transposes no shards.
            lefts = lefts[:1]
        if self.banks:
            product = product._replace(lhs=lefts[0], result=results[0])
            last = Config(compact_blocking(product, target)._asdict(), shares_l1=False)
            return [*self._configs(product, target), last]
        rhs = product.rhs.at(_likely_place(product.rhs, target) if self.is_batched else IN_DRAM)
        products = (product._replace(lhs=x, rhs=rhs, result=y) for x in lefts for y in results)
        configs = [config for each in products for config in self._configs(each, target)]
        return [*configs, Config(_LEFT_TO_TTNN, shares_l1=False)]

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place | None:
        if needs.name in ("lhs", "input"):
            return stated_shards(arguments["input_shards"])
        return over_banks(spec_of(arguments[needs.name]), self.banks).place if self.banks else None

    def time(self, run: Run, target: Target) -> float:
        """ttnn's own choice is taken to be as good as `compact_blocking`."""
        product = product_of(self, run, target)
        given = Blocking(*(run.arguments[name] for name in Blocking._fields))
        return product_time(product, given if given.multicast else compact_blocking(product, target), target)

    def product_labels(self, terms: str | None) -> Signature:
        """The labels for a mesh. `terms` labels the dimension that is summed over, and None keeps that whole."""
        rows, batch = labels_from_the_end(self.operands[0])[:-1], labels_from_the_end(self.operands[1])[:-2]
        lhs = _as_read((*rows, terms), bool(self.arguments.get("transpose_a")))
        rhs = _as_read((*batch, terms, "columns"), bool(self.arguments.get("transpose_b")))
        biases: list[Labels] = [("columns",) for _ in self.operands[2:]]
        return Signature([lhs, rhs, *biases], (*rows, "columns"))


class MatmulOp(ProductOp):
    """`lhs @ rhs`, where `rhs` is one matrix, or one for each of `lhs`'s: ttnn broadcasts no other batch.

    %z = tt.matmul(%x, %y) : !tt.tensor<4x2x8xbf16, tile, dram>
    """

    name = "tt.matmul"

    lhs = operand(dtypes=ALL_FLOATS)
    rhs = operand(dtypes=WEIGHTS)
    transpose_a = Parameter("bool", False, keyword=True)  # The kernel reads `lhs` as `lhs.mT`,
    transpose_b = Parameter("bool", False, keyword=True)  # and `rhs` as `rhs.mT`.

    def result_shape(self) -> Shape:
        lhs, rhs = _as_read(shape_of(self.lhs), self.transpose_a), _as_read(shape_of(self.rhs), self.transpose_b)
        require(len(lhs) >= 2 and len(rhs) >= 2 and lhs[-1] == rhs[-2], f"cannot multiply {list(lhs)} by {list(rhs)}")
        require(rhs[:-2] in ((), lhs[:-2]), "the batch dimensions must be equal")
        return (*lhs[:-1], rhs[-1])

    def dimension_labels(self) -> Signature:
        return self.product_labels("terms")


class LinearOp(ProductOp):
    """`activation(input @ weight + bias)`, for a weight that is one matrix and a bias that is one row.

        %y = tt.linear(%x, %weight, bias=%bias, activation="gelu") : !tt.tensor<8x32xbf16, tile, dram>

    ttnn is reported to refuse a bias with a batched weight (tt-metal#31634), and to use only the first of a bias's
    rows (tt-metal#42430). Without a blocking or a `core_grid`, it runs the activation as an op of its own, and
    often the bias too.
    """

    name = "tt.linear"
    addend = "bias"

    input = operand(dtypes=ALL_FLOATS, min_rank=2)
    weight = operand(dtypes=WEIGHTS)
    bias = operand("Tensor?", keyword=True, dtypes=FLOATS)
    activation = Activation("str?", None, keyword=True, spellings=PRODUCT_ACTIVATIONS)
    core_grid = Grid("int[]?", None, keyword=True)
    transpose_b = Parameter("bool", False, keyword=True)  # The weight is [out, in], as PyTorch keeps it.

    def result_shape(self) -> Shape:
        require(self.core_grid is None or len(self.core_grid) == 2, "the grid must be [columns, rows]")
        shape, weight = shape_of(self.input), _as_read(shape_of(self.weight), self.transpose_b)
        require(len(weight) == 2 and shape[-1:] == weight[:1], f"cannot multiply {list(shape)} by {list(weight)}")
        require(self.bias is None or shape_of(self.bias) == weight[1:], "the bias must be one row")
        return (*shape[:-1], weight[1])

    def dimension_labels(self) -> Signature:
        return self.product_labels(None if self.activation else "terms")  # An activation needs the whole sum.


class PointwiseOp(LinearOp):
    """A linear that stands for a 1 x 1 convolution, and keeps a convolution's accuracy at a narrow precision.

    %y = tt.pointwise(%x, %weight, bias=%bias, activation="relu") : !tt.tensor<1x1x196x64xbf16, tile, dram>
    """

    name = "tt.pointwise"
    ttnn = "linear"

    @property
    def weight_count(self) -> int:
        return math.prod(shape_of(self.weight))

    def needed_fidelity(self, target: Target) -> str:
        return "HiFi2" if self.has_fast_math else super().needed_fidelity(target)
