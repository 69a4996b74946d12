"""tt-round-weights: the matrix unit cuts a float32 weight down to 10 bits, so the host rounds it to those.

Cutting makes each result a little too small, which adds up over a network's layers. Rounding errs both ways.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue, Use
from xdsl.passes import ModulePass

from ttc.dialects import aten, tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.tensors import dtype_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite

rules = Rules()


def _is_weight_operand(use: Use) -> bool:
    return isinstance(use.operation, tt.ProductOp | tt.ConvolutionOp | tt.Conv3dOp) and use.index == 1


@rules.on(tt.FromTorchOp)
def rounded(b: Builder, op: tt.FromTorchOp) -> SSAValue | None:
    if op.dtype != tt.DType.F32 or not is_host_constant(op.input) or dtype_of(op.input) != "f32":
        return None
    if not all(map(_is_weight_operand, op.result.uses)):
        return None
    return b.upload_after(aten.RoundFactorOp, op)


@dataclass(frozen=True)
class RoundWeights(ModulePass):
    """Round the float32 weights of products and convolutions to the bits that the matrix unit reads."""

    name = "tt-round-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, rules, repeat=False)
