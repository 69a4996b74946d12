"""ttc runs PyTorch models on Tenstorrent chips. `__all__` is its whole Python interface."""

from typing import TYPE_CHECKING, Any

from ttc.errors import FallbackWarning, OptionError, TtcError

if TYPE_CHECKING:
    from ttc.program import Program, compile

__all__ = ["FallbackWarning", "OptionError", "Program", "TtcError", "compile"]


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed, so that `ttc-opt` starts at once."""
    if name in ("Program", "compile"):
        from ttc import program

        return getattr(program, name)
    raise AttributeError(f"module 'ttc' has no attribute {name!r}")
