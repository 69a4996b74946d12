"""tt-prepare-convolutions: decide whether each needs slicing, and split off the preparation of its weights."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.passes.builder import Builder
from ttc.passes.rewriting import RulePass, Rules

rules = Rules()


_L1_SHARE = 0.5  # The rest is for ttnn's blocks of weights and of partial sums.


def _fits_l1(op: tt.Conv2dOp, target: tt.Target) -> bool:
    """Whether each core can hold its part of the input, a copy with borders, the unrolled windows and the output."""
    image, result = (tt.spec_of(value)._replace(layout=tt.Layout.TILE) for value in (op.input_tensor, op.result))
    cores = min(math.prod(target.grid), result.padded_shape[2] // tt.TILE_SIZE)
    pixel = image.nbytes // image.padded_shape[2]
    padded_width = op.input_width + sum(tt.padding_sides(op.padding)[1])
    borders = (op.kernel_size[0] - 1) * op.dilation[0] * padded_width * pixel
    unrolled = result.padded_shape[2] * op.kernel_size[1] * pixel
    return bool((2 * image.nbytes + unrolled + result.nbytes) // cores + borders <= _L1_SHARE * target.l1)


@rules.on(tt.Conv2dOp)
def prepare(b: Builder, op: tt.Conv2dOp) -> SSAValue | None:
    if any(map(tt.is_prepared, op.operands)):
        return None
    shared = {name: op.argument(name) for name in tt.ConvGeometry.parameters}
    whole = _fits_l1(op, b.target)
    shared |= {"input_layout": tt.spec_of(op.input_tensor).layout, "whole": whole}
    has_bias = op.bias_tensor is not None
    weight = b(tt.PrepareConvWeightsOp, weight_tensor=op.weight_tensor, has_bias=has_bias, **shared)
    bias = b(tt.PrepareConvBiasOp, bias_tensor=op.bias_tensor, **shared) if has_bias else None
    return b.copy(op, weight_tensor=weight, bias_tensor=bias, whole=whole).result


@dataclass(frozen=True)
class PrepareConvolutions(RulePass):
    name = "tt-prepare-convolutions"
    rules = rules
