"""tt-prepare-conv-weights: split the preparation of weights from each convolution, so that it can be hoisted."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.passes.builder import Builder
from ttc.passes.rewriting import RulePass, Rules

rules = Rules()


@rules.on(tt.Conv2dOp)
def prepare(b: Builder, op: tt.Conv2dOp) -> SSAValue | None:
    if any(map(tt.is_prepared, op.operands)):
        return None
    shared = {name: op.argument(name) for name in tt.ConvGeometry.parameters}
    shared["input_layout"] = tt.spec_of(op.input_tensor).layout
    has_bias = op.bias_tensor is not None
    weight = b(tt.PrepareConvWeightsOp, weight_tensor=op.weight_tensor, has_bias=has_bias, **shared)
    bias = b(tt.PrepareConvBiasOp, bias_tensor=op.bias_tensor, **shared) if has_bias else None
    return b.copy(op, weight_tensor=weight, bias_tensor=bias).result


@dataclass(frozen=True)
class PrepareConvWeights(RulePass):
    name = "tt-prepare-conv-weights"
    rules = rules
