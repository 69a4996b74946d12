"""tt-embed-patches: a convolution that cuts an image of few channels into separate patches is a linear."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.images import from_rows
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()


@rules.on(tt.Conv2dOp)
def patches(b: Builder, op: tt.Conv2dOp) -> SSAValue | None:
    """With enough channels to fill tiles, the convolution's own kernel is the better one."""
    height, width = op.kernel_size
    batch, channels = op.batch_size, op.in_channels
    separate = op.kernel_size == op.stride != (1, 1) and set(op.dilation) == {1} and not any(op.padding)
    if not separate or op.groups > 1 or channels >= tt.TILE_SIZE or op.is_prepared:
        return None
    rows, columns = op.input_height // height, op.input_width // width
    image = from_rows(b, op.input_tensor, (batch, channels, op.input_height, op.input_width))
    image = b.slice(b.slice(image, -2, 0, rows * height), -1, 0, columns * width)
    cut = b.permute(b.reshape(image, (batch, channels, rows, height, columns, width)), (0, 2, 4, 1, 3, 5))
    size = channels * height * width
    weight = b.permute(b.reshape(op.weight_tensor, (op.out_channels, size)), (1, 0))
    bias = b.reshape(op.bias_tensor, (op.out_channels,)) if op.bias_tensor else None
    patch_rows = b.reshape(cut, (1, 1, batch * rows * columns, size))
    return b(tt.LinearOp, patch_rows, weight, bias=bias, activation=op.activation)


@dataclass(frozen=True)
class EmbedPatches(RulePass):
    """Make a linear of a convolution that cuts an image into patches."""

    name = "tt-embed-patches"
    rules = rules
