"""The unary ops that can be fused into other kernels: each one's name in the IR, and its Python for ttnn."""

from __future__ import annotations


def _spellings(*names: str) -> dict[str, str]:
    spellings = {}
    for name in names:
        exact = ", 0.0" if name in ("gelu", "exp") else ""  # Their parameter turns approximation off.
        spellings[name] = f"ttnn.UnaryWithParam(ttnn.UnaryOpType.{name.upper()}{exact})"
    return spellings


# For matrix products and convolutions.
PRODUCT_ACTIVATIONS = _spellings("gelu", "gelu_tanh", "relu", "relu6", "silu", "sigmoid", "hardsigmoid", "tanh")
PRODUCT_ACTIVATIONS["gelu_fast"] = "ttnn.UnaryWithParam(ttnn.UnaryOpType.GELU, 1.0)"
# For binary ops. HARDSWISH is left out, since they accept it and then ignore it.
ACTIVATIONS = PRODUCT_ACTIVATIONS | _spellings("exp", "abs", "neg", "log", "sqrt", "rsqrt", "gez")
ACTIVATIONS["one_minus"] = "ttnn.UnaryWithParam(ttnn.UnaryOpType.RSUB, 1.0)"
ACTIVATIONS |= _spellings("gtz")
ACTIVATIONS["plus_one"] = "ttnn.UnaryWithParam(ttnn.UnaryOpType.ADD_UNARY_SFPU, 1.0)"
