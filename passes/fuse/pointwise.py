"""tt-linearize-convolutions: a 1 x 1 convolution is a linear of the pixels.

ttnn's convolution always works in shards of its own choice. A linear reads and writes wherever the plan likes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.dialects.tt.l1 import cores_used
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules
from ttc.passes.simplify import fold_constants

rules = Rules(fold_constants.rules)  # So that the transposed weights count as constants in the next pass.

_DEPTH = 4  # How many elementwise ops are looked through, for a window op.


def _follows_a_window(value: SSAValue, depth: int = _DEPTH) -> bool:
    op = value.owner
    if isinstance(op, tt.ElementwiseOp) and depth:
        return any(_follows_a_window(x, depth - 1) for x in op.operands if shape_of(x) == shape_of(value))
    return isinstance(op, tt.WindowOp)


def _keeps_its_shards(op: tt.Conv2dOp, target: tt.Target) -> bool:
    """Whether the image arrives in the convolution's shards, and its users can take the result from there.

    In blocks, ttnn takes only as many columns of cores as divide the channels of both.
    """
    scheme = op.configs(target)[0].settings["shard_layout"]
    is_read_there = all(isinstance(use.operation, tt.WindowOp | tt.ElementwiseOp) for use in op.result.uses)
    if scheme is None or not is_read_there or not _follows_a_window(op.input_tensor):
        return False
    specs = tt.spec_of(op.input_tensor), tt.spec_of(op.result)
    columns = {cores_used(spec, scheme, target)[1] for spec in specs}
    return len(columns) == 1 and math.gcd(*(spec.tiles[1] for spec in specs)) % max(columns) == 0


@rules.on(tt.Conv2dOp)
def pointwise(b: Builder, op: tt.Conv2dOp) -> SSAValue | None:
    if not op.is_pointwise or op.groups > 1 or op.is_prepared or op.shard_layout or not b.has_kernel(tt.PointwiseOp):
        return None
    if op.input_height * op.input_width > 1 and _keeps_its_shards(op, b.target):
        return None
    weight = b.permute(b.reshape(op.weight_tensor, (op.out_channels, op.in_channels)), (1, 0))
    bias = b.reshape(op.bias_tensor, (op.out_channels,)) if op.bias_tensor else None
    return b(tt.PointwiseOp, op.input_tensor, weight, bias=bias, activation=op.activation)


@dataclass(frozen=True)
class LinearizeConvolutions(RulePass):
    """Make a linear of a 1 x 1 convolution, unless it stands between convolutions whose shards it keeps."""

    name = "tt-linearize-convolutions"
    rules = rules
