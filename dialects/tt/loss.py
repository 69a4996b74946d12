"""The loss functions for which ttnn has a kernel."""

from __future__ import annotations

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.parameters import (
    BF16_ONLY,
    Role,
    operand,
    require_choice,
)
from ttc.dialects.tt.types import (
    DType,
    Memory,
)


class NllLossOp(TtOp):
    """The negative log-likelihood loss of [N, C] scores: [1, N] for the reduction "none", and else [1, 1].

        %loss = tt.nll_loss(%x, %target, "sum", ignore_index=-100) : !tt.tensor<1x1xbf16, tile, dram>

    For "mean", the kernel needs scratch space for its divisor, in `divisor_tensor`.
    """

    name = "tt.nll_loss"
    ttnn = "moreh_nll_loss"
    takes_memory_config = False
    takes_compute_config = True

    input = operand(dtypes=BF16_ONLY, memories=(Memory.DRAM,))
    target = operand(role=Role.INDEX, dtypes=(DType.I32,), memories=(Memory.DRAM,))
    reduction = Parameter("str")
    weight_tensor = operand("Tensor?", keyword=True, dtypes=BF16_ONLY)
    divisor_tensor = operand("Tensor?", keyword=True, dtypes=BF16_ONLY)
    ignore_index = Parameter("int", keyword=True)

    def result_shape(self) -> Shape:
        require_choice(self.reduction, ("none", "mean", "sum"))
        require(rank_of(self.input) == 2, "the scores must have rank 2")
        batch, classes = shape_of(self.input)
        require(shape_of(self.target) == (batch,), "needs one target for each row")
        if self.weight_tensor is not None:
            require(shape_of(self.weight_tensor) == (classes,), "needs a weight for each class")
        require((self.divisor_tensor is not None) == (self.reduction == "mean"), '"mean" alone takes a divisor_tensor')
        return (1, batch if self.reduction == "none" else 1)

    def dimension_labels(self) -> Signature:
        if self.reduction != "none":
            return super().dimension_labels()
        weights = [] if self.weight_tensor is None else [(None,)]
        return Signature([("rows", None), ("rows",), *weights], (None, "rows"))
