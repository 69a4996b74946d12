"""The gradients of activations and of softmax. PyTorch's formulas serve for the others."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce


def _like_result(b: Lowering, *operands: Value) -> list[Value]:
    """The operands in the result's dtype and shape, since the gradient kernels neither promote nor broadcast."""
    return [b.expand(b.promote(x), b.shape) for x in operands]


@lowers("gelu_backward")
def gelu(b: Lowering, gradient: Value, x: Value, approximate: str) -> Value:
    return b(tt.GeluGradientOp, *_like_result(b, gradient, x), variant="Tanh" if approximate == "tanh" else "Accurate")


@lowers("silu_backward")
def silu(b: Lowering, gradient: Value, x: Value) -> Value:
    """With s = sigmoid(x), the slope is s * (1 + x * (1 - s)). ttnn.silu_bw takes six ops for that."""
    gradient, x = b.promote(gradient), b.promote(x)
    sigmoid = b(tt.SigmoidOp, x)
    rest = b(tt.MultiplyOp, x, sigmoid, input_tensor_b_activations=["one_minus"], activations=["plus_one"])
    return b(tt.MultiplyOp, b(tt.MultiplyOp, gradient, sigmoid), rest)


@lowers("_softmax_backward_data")
def softmax(b: Lowering, gradient: Value, output: Value, dim: int, _: object) -> Value:
    """ttnn's kernel serves for bfloat16 along the last dimension. Elsewhere it is y * (dy - sum(dy * y))."""
    gradient, output = _like_result(b, gradient, output)
    if b.dtype == tt.DType.BF16 and rank_of(output) and dim in (-1, rank_of(output) - 1):
        return b(tt.SoftmaxGradientOp, output, gradient)
    gradient, output = (b.cast(x, b.widest_float) for x in (gradient, output))
    total = reduce(tt.SumOp, b, b(tt.MultiplyOp, gradient, output), dim)
    return b(tt.MultiplyOp, output, b(tt.SubtractOp, gradient, total))
