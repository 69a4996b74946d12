"""The unary ops that other kernels can apply on the way, by the names that the IR gives them."""

from __future__ import annotations


def _spellings(*names: str) -> dict[str, str]:
    """A zero turns approximation off, in the ops that have one."""
    arguments = {name: name.upper() + (", 0.0" if name in ("gelu", "exp") else "") for name in names}
    return {name: f"ttnn.UnaryWithParam(ttnn.UnaryOpType.{text})" for name, text in arguments.items()}


# For matrix products and convolutions.
PRODUCT_ACTIVATIONS = _spellings("gelu", "gelu_tanh", "relu", "relu6", "silu", "sigmoid", "hardsigmoid", "tanh")
# For binary ops. They take HARDSWISH too, and do nothing with it.
ACTIVATIONS = PRODUCT_ACTIVATIONS | _spellings("exp", "abs", "neg", "log", "sqrt", "rsqrt")
