"""tt-fold-batch-norm: fold a constant scale or shift of each channel into the convolution before it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes import constants
from ttc.passes.builder import Builder
from ttc.passes.constants import is_constant
from ttc.passes.rewriting import RulePass, Rules, producer

rules = Rules()
rules.on(tt.TtOp)(constants.rules)  # So that the scaled weights count as constants when the shift is looked at.


def _foldable_convolution(op: tt.ArithmeticOp) -> tt.Conv2dOp | None:
    conv = producer(op.lhs, tt.Conv2dOp)
    if conv is None or conv.activation or op.all_activations or not op.lhs.has_one_use() or not tt.is_ttnn(op.rhs):
        return None
    per_channel = shape_of(op.rhs) == (1, 1, 1, conv.out_channels) and dtype_of(op.rhs) == dtype_of(op.lhs)
    return conv if per_channel and all(map(is_constant, (op.rhs, *conv.operands[1:]))) else None


@rules.on(tt.MultiplyOp)
def scale(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    if (conv := _foldable_convolution(op)) is None:
        return None
    weight = b(tt.MultiplyOp, conv.weight_tensor, b.reshape(op.rhs, (conv.out_channels, 1, 1, 1)))
    bias = None if conv.bias_tensor is None else b(tt.MultiplyOp, conv.bias_tensor, op.rhs)
    return b.copy(conv, weight_tensor=weight, bias_tensor=bias).result


@rules.on(tt.AddOp)
def shift(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    if (conv := _foldable_convolution(op)) is None:
        return None
    bias = op.rhs if conv.bias_tensor is None else b(tt.AddOp, conv.bias_tensor, op.rhs)
    return b.copy(conv, bias_tensor=bias).result


@dataclass(frozen=True)
class FoldBatchNorm(RulePass):
    name = "tt-fold-batch-norm"
    rules = rules
