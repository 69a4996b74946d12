"""The unary ops that other kernels can apply on the way, by the names that the IR gives them."""

from __future__ import annotations

from collections.abc import Iterable

from ttc.dialects.tt.base import require_choice

# The arguments of each one's `ttnn.UnaryWithParam`, after `ttnn.UnaryOpType.`. A zero turns approximation off.
PRODUCT_ACTIVATIONS = {  # For matrix products and convolutions.
    "gelu": "GELU, 0.0",
    **{name: name.upper() for name in ("gelu_tanh", "relu", "relu6", "silu", "sigmoid", "hardsigmoid", "tanh")},
}
ACTIVATIONS = {  # For binary ops. They take HARDSWISH too, and do nothing with it.
    **PRODUCT_ACTIVATIONS,
    "exp": "EXP, 0.0",
    **{name: name.upper() for name in ("abs", "neg", "log", "sqrt", "rsqrt")},
}


def require_activations(names: Iterable[str | None], choices: dict[str, str]) -> None:
    for name in filter(None, names):
        require_choice(name, list(choices))
