"""ttc runs PyTorch models on Tenstorrent chips. `__all__` is its whole Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ttc.errors import FallbackWarning, OptionError, RecompileWarning, TtcError

if TYPE_CHECKING:
    from ttc import plugins
    from ttc.capture.formulas import decomposes
    from ttc.frontend.huggingface import for_generation, static_cache
    from ttc.frontend.loops import while_loop
    from ttc.frontend.program import Program, compile, load
    from ttc.frontend.to_device import to_device
    from ttc.runtime.weights import refresh_weights

__all__ = [
    "FallbackWarning",
    "OptionError",
    "Program",
    "RecompileWarning",
    "TtcError",
    "compile",
    "decomposes",
    "for_generation",
    "load",
    "plugins",
    "refresh_weights",
    "static_cache",
    "to_device",
    "while_loop",
]

_NEEDS_TORCH = {
    "Program": "ttc.frontend.program",
    "compile": "ttc.frontend.program",
    "decomposes": "ttc.capture.formulas",
    "for_generation": "ttc.frontend.huggingface",
    "load": "ttc.frontend.program",
    "refresh_weights": "ttc.runtime.weights",
    "static_cache": "ttc.frontend.huggingface",
    "to_device": "ttc.frontend.to_device",
    "while_loop": "ttc.frontend.loops",
}


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed, so that `ttc-opt` starts at once."""
    if name == "plugins":
        return import_module("ttc.plugins")
    if name in _NEEDS_TORCH:
        return getattr(import_module(_NEEDS_TORCH[name]), name)
    raise AttributeError(f"module 'ttc' has no attribute {name!r}")
