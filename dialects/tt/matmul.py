"""Matrix products."""

from __future__ import annotations

from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, shape_of
from ttc.dialects.tt.activation import PRODUCT_ACTIVATIONS
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Labels, Signature, labels_from_the_end
from ttc.dialects.tt.parameters import (
    FLOATS,
    WEIGHTS,
    Activation,
    Grid,
    operand,
)
from ttc.dialects.tt.target import Target


class ProductOp(TtOp):
    """The first operand times the second, summed over the dimension that they share."""

    takes_compute_config = True
    splittable_weight = 1

    def product_labels(self, terms: str | None) -> Signature:
        """The labels for a mesh. `terms` labels the dimension that is summed over, and None keeps that whole."""
        rows, batch = labels_from_the_end(self.operands[0])[:-1], labels_from_the_end(self.operands[1])[:-2]
        biases: list[Labels] = [("columns",) for _ in self.operands[2:]]
        return Signature([(*rows, terms), (*batch, terms, "columns"), *biases], (*rows, "columns"))


class MatmulOp(ProductOp):
    """`lhs @ rhs`, where `rhs` is one matrix, or one for each of `lhs`'s: ttnn broadcasts no other batch.

    %z = tt.matmul(%x, %y) : !tt.tensor<4x2x8xbf16, tile, dram>
    """

    name = "tt.matmul"

    lhs = operand(dtypes=FLOATS)
    rhs = operand(dtypes=WEIGHTS)

    def result_shape(self) -> Shape:
        lhs, rhs = shape_of(self.lhs), shape_of(self.rhs)
        require(len(lhs) >= 2 and len(rhs) >= 2 and lhs[-1] == rhs[-2], f"cannot multiply {list(lhs)} by {list(rhs)}")
        require(rhs[:-2] in ((), lhs[:-2]), "the batch dimensions must be equal")
        return (*lhs[:-1], rhs[-1])

    def dimension_labels(self) -> Signature:
        return self.product_labels("terms")


class LinearOp(ProductOp):
    """`activation(input @ weight + bias)`, for a weight that is one matrix and a bias that is one row.

        %y = tt.linear(%x, %weight, bias=%bias, activation="gelu") : !tt.tensor<8x32xbf16, tile, dram>

    ttnn is reported to refuse a bias with a batched weight (tt-metal#31634), and to use only the first of a bias's
    rows (tt-metal#42430). Without a `core_grid`, it runs the activation as an op of its own, and often the bias too.
    """

    name = "tt.linear"
    addend = "bias"

    input = operand(dtypes=FLOATS, min_rank=2)
    weight = operand(dtypes=WEIGHTS)
    bias = operand("Tensor?", keyword=True, dtypes=FLOATS)
    activation = Activation("str?", None, keyword=True, spellings=PRODUCT_ACTIVATIONS)
    core_grid = Grid("int[]?", None, keyword=True)

    def result_shape(self) -> Shape:
        require(self.core_grid is None or len(self.core_grid) == 2, "the grid must be [columns, rows]")
        shape, weight = shape_of(self.input), shape_of(self.weight)
        require(len(weight) == 2 and shape[-1:] == weight[:1], f"cannot multiply {list(shape)} by {list(weight)}")
        require(self.bias is None or shape_of(self.bias) == weight[1:], "the bias must be one row")
        return (*shape[:-1], weight[1])

    def dimension_labels(self) -> Signature:
        return self.product_labels(None if self.activation else "terms")  # An activation needs the whole sum.

    def configs(self, target: Target) -> list[Config]:
        best = Config({"core_grid": target.grid}) if self.bias or self.activation else Config()
        return [best, Config(shares_l1=False)]
