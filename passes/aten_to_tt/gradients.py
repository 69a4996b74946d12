"""The gradients that ttnn has one kernel for. PyTorch's formulas serve for the others."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce


def _alike(b: Lowering, *operands: Value) -> list[Value]:
    return [b.expand(b.promote(x), b.shape) for x in operands]


@lowers("gelu_backward")
def gelu(b: Lowering, gradient: Value, x: Value, approximate: str) -> Value:
    return b(tt.GeluGradientOp, *_alike(b, gradient, x), variant="Tanh" if approximate == "tanh" else "Accurate")


@lowers("silu_backward")
def silu(b: Lowering, gradient: Value, x: Value) -> Value:
    return b(tt.SiluGradientOp, *_alike(b, gradient, x))


@lowers("_softmax_backward_data")
def softmax(b: Lowering, gradient: Value, output: Value, dim: int, _: object) -> Value:
    gradient, output = _alike(b, gradient, output)
    if b.dtype == tt.DType.BF16 and rank_of(output) and dim in (-1, rank_of(output) - 1):
        return b(tt.SoftmaxGradientOp, output, gradient)
    gradient, output = (b.cast(x, b.widest_float) for x in (gradient, output))
    return b(
        tt.MultiplyOp, output, b(tt.SubtractOp, gradient, reduce(tt.SumOp, b, b(tt.MultiplyOp, gradient, output), dim))
    )
