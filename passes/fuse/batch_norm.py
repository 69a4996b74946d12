"""tt-fold-batch-norm: fold a constant scale or shift of each channel into the convolution before it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules
from ttc.passes.simplify import fold_constants

rules = Rules(fold_constants.rules)  # So that the scaled weights count as constants when the shift is looked at.

Convolution = tt.ConvolutionOp | tt.Conv3dOp


def _foldable_convolution(op: tt.ArithmeticOp) -> Convolution | None:
    """The convolution before `op`, if `op` applies one constant to each channel and nothing else uses its result."""
    conv = producer(op.lhs, tt.ConvolutionOp) or producer(op.lhs, tt.Conv3dOp)
    if conv is None or conv.arguments.get("activation"):
        return None
    if op.all_activations or not op.lhs.has_one_use() or not tt.is_ttnn(op.rhs):
        return None
    per_channel = shape_of(op.rhs) == (1, 1, 1, conv.out_channels) and dtype_of(op.rhs) == dtype_of(op.lhs)
    return conv if per_channel and all(map(is_constant, (op.rhs, *conv.operands[1:]))) else None


def _is_vector(x: SSAValue) -> bool:
    """Whether at most one dimension is longer than one."""
    return math.prod(shape_of(x)) == max(shape_of(x), default=1)


def _in_float32(b: Builder, constant: SSAValue) -> SSAValue:
    """The constant before its cast from float32, if it had one. Rounding a scale would bias a whole channel."""
    host = constant.owner.operands[0] if isinstance(constant.owner, tt.FromTorchOp) else constant
    while _is_vector(host):
        view = producer(host, aten.op("reshape")) or producer(host, aten.op("permute"))
        if view is None:
            break
        host = view.operands[0]
    cast = producer(host, aten.op("_to_copy"))
    if cast is None or not _is_vector(host) or dtype_of(cast.operands[0]) != "f32":
        return constant
    return b(tt.FromTorchOp, cast.operands[0], shape_of(constant), tt.DType.F32)


def _apply_widened(b: Builder, kind: type[tt.TtOp], x: SSAValue, y: SSAValue) -> SSAValue:
    """`kind(x, y)`, computed in the dtype of `y` and cast back to that of `x`."""
    return b.cast(b(kind, b.cast(x, dtype_of(y)), y), dtype_of(x))


def _moderate(b: Builder, constant: SSAValue) -> SSAValue:
    upload = constant.owner
    assert isinstance(upload, tt.FromTorchOp)
    return b.upload_after(aten.ModerateOp, upload)


@rules.on(tt.MultiplyOp)
def scale(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    """An overflow gives infinities after the sum, and NaN inside it. So the host checks the scale and the weights."""
    module = op.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    if (conv := _foldable_convolution(op)) is None or aten.UNFOLDED in module.attributes:
        return None
    factor, weight = _moderate(b, _in_float32(b, op.rhs)), _moderate(b, conv.weight_tensor)
    weight = _apply_widened(b, tt.MultiplyOp, weight, b.reshape(factor, conv.filters_shape))
    bias = conv.bias_tensor and _apply_widened(b, tt.MultiplyOp, conv.bias_tensor, b.reshape(factor, conv.bias_shape))
    return b.copy(conv, weight_tensor=weight, bias_tensor=bias).result


@rules.on(tt.AddOp)
def shift(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    if (conv := _foldable_convolution(op)) is None:
        return None
    bias = op.rhs if conv.bias_tensor is None else _apply_widened(b, tt.AddOp, conv.bias_tensor, _in_float32(b, op.rhs))
    return b.copy(conv, bias_tensor=b.reshape(bias, conv.bias_shape)).result


@dataclass(frozen=True)
class FoldBatchNorm(RulePass):
    """Fold a constant scale and shift of each channel into the convolution before it."""

    name = "tt-fold-batch-norm"
    rules = rules
