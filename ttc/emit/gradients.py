"""The Python for dropout, and for the kernels of gradients."""

from __future__ import annotations

import struct

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.emit.calls import Code, Constant, Namer, call, expression, result_config, ttnn_call


def _nearest_bfloat16(number: float) -> float:
    (bits,) = struct.unpack("I", struct.pack("f", number))
    return float(struct.unpack("f", struct.pack("I", (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000))[0])


@call.register
def _drop(op: tt.DropOp, name: Namer) -> str:
    """Activations make the factor of the noise. They cut it to bfloat16, so it is rounded beforehand."""
    scaled = f"ttnn.UnaryWithParam(ttnn.UnaryOpType.MUL_UNARY_SFPU, {_nearest_bfloat16(op.scale)})"
    activations = [Constant("GEZ", tt.ACTIVATIONS["gez"]), Constant("SCALED", scaled)]
    return ttnn_call(op, name, {"scale": None, "input_tensor_b_activations": activations})


@call.register
def _layer_norm_gradient(op: tt.LayerNormGradientOp, name: Namer) -> str:
    """ttnn computes those of the three gradients that it is given a tensor for."""
    form = f"dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, memory_config={expression(result_config(op), name)}"
    result = Code(f"ttnn.empty({list(shape_of(op.result))}, {form}, device=device)")
    return f"{ttnn_call(op, name, {'memory_config': None, 'input_grad': result})}[0]"


@call.register
def _activation_gradient(op: tt.ActivationGradientOp, name: Namer) -> str:
    return f"{ttnn_call(op, name)}[0]"  # ttnn returns a list of gradients.


@call.register
def _softmax_gradient(op: tt.SoftmaxGradientOp, name: Namer) -> str:
    return ttnn_call(op, name, {"dim": len(shape_of(op.result)) - 1})
