"""The unary ops that can be fused into other kernels: each one's name in the IR, and its Python for ttnn."""

from __future__ import annotations

import re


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
ACTIVATIONS = PRODUCT_ACTIVATIONS | _spellings("exp", "abs", "neg", "log", "sqrt", "rsqrt", "gez", "square")
ACTIVATIONS["one_minus"] = "ttnn.UnaryWithParam(ttnn.UnaryOpType.RSUB, 1.0)"
ACTIVATIONS |= _spellings("gtz")
ACTIVATIONS["plus_one"] = "ttnn.UnaryWithParam(ttnn.UnaryOpType.ADD_UNARY_SFPU, 1.0)"
# Binary ops also take these with a finite number, as in "times 0.125". It is not rounded to the operands' dtype.
WITH_A_NUMBER = {"plus": "ADD_UNARY_SFPU", "times": "MUL_UNARY_SFPU"}


def spelling_with_a_number(word: str) -> str | None:
    name, _, text = word.partition(" ")
    if name not in WITH_A_NUMBER or not re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d\d?)?", text):
        return None
    return f"ttnn.UnaryWithParam(ttnn.UnaryOpType.{WITH_A_NUMBER[name]}, {float(text)})"
