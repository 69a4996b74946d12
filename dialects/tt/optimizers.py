"""The ops of an optimizer's step. Their numbers may be known only at run time, since a schedule changes them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import shape_of
from ttc.dialects.tt.activation import ACTIVATIONS
from ttc.dialects.tt.parameters import BF16_ONLY, FLOATS, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.ternary import OverwritingOp, StepOp
from ttc.dialects.tt.types import TensorType


class InverseRootOp(StepOp):
    """`1 / (sqrt(input) + eps)`, as one sum with activations.

    %scale = tt.inverse_root(%avg_sq, %eps) : !tt.tensor<1x4x8xf32, tile, dram>
    """

    name = "tt.inverse_root"
    ttnn = "add"
    work = "elementwise"
    fixed_arguments = {
        "input_tensor_a_activations": f"[{ACTIVATIONS['sqrt']}]",
        "activations": "[ttnn.UnaryWithParam(ttnn.UnaryOpType.RECIP)]",
    }

    input = operand(dtypes=FLOATS)
    eps = Parameter("Scalar")


class AdamWOp(OverwritingOp):
    """A step of AdamW. It gives the new parameter, and the two new averages.

        %p, %m, %v = tt.moreh_adamw(%param, %grad, %avg, %avg_sq, 1.0, 0.9, 0.999, 1.0e-08, 0.01, %step) : ...

    The matrix unit does its arithmetic, with 11 bits. It takes `1 - beta` as a multiple of 2**-10, and rounds as
    `tt.add` does.
    """

    name = "tt.moreh_adamw"
    work = "elementwise"
    takes_compute_config = True

    param = operand(dtypes=BF16_ONLY)
    grad = operand(dtypes=BF16_ONLY)
    exp_avg = operand(dtypes=BF16_ONLY)
    exp_avg_sq = operand(dtypes=BF16_ONLY)
    lr = Parameter("Scalar")
    beta1 = Parameter("Scalar")
    beta2 = Parameter("Scalar")
    eps = Parameter("Scalar")
    weight_decay = Parameter("Scalar")
    step = Parameter("Scalar")

    def inferred_types(self) -> Sequence[Attribute]:
        require(len({shape_of(value) for _, value in self.tensors()}) == 1, "needs four tensors of one shape")
        return [TensorType(self.result_spec()), self.exp_avg.type, self.exp_avg_sq.type]

    @property
    def overwritable(self) -> Sequence[SSAValue]:
        return self.exp_avg, self.exp_avg_sq

    def needed_fidelity(self, target: Target) -> str:
        """Its factors are float32 in between."""
        return "HiFi3" if target.name == "wormhole" else "HiFi4"
