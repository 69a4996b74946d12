"""What every way of extending ttc needs: the op that a user names, and a fresh compile once it is registered."""

from __future__ import annotations

import torch

from ttc.capture.private import (
    CompileContext,
    CustomOpDef,
    OpOverload,
    OpOverloadPacket,
    compile_lock,
    dispatcher_has_op,
    overload_of,
    schema_of,
)
from ttc.errors import TtcError

_backend_is_in_use = False
_is_postponed = False


def overloads_of(op: object) -> list[OpOverload]:
    """The overloads that an overload, a packet or the result of `torch.library.custom_op` stands for.

    A packet leaves out its `out=` overloads, which PyTorch rewrites as the others.
    """
    if isinstance(op, CustomOpDef):
        named = [overload_of(op)]
    elif isinstance(op, OpOverload):
        named = [op]
    elif isinstance(op, OpOverloadPacket):
        named = [getattr(op, name) for name in op.overloads()]
    else:
        found = f"the function {op.__name__}" if callable(op) and hasattr(op, "__name__") else f"a {type(op).__name__}"
        raise TtcError(
            "ttc needs an op such as torch.ops.aten.mish or torch.ops.aten.mish.default, "
            f"or what torch.library.custom_op returns, not {found}"
        )
    known = [overload for overload in named if dispatcher_has_op(overload.name())]
    if not known:
        raise TtcError(f"PyTorch's dispatcher has no kernel for {op}, so no graph holds it")
    without_out = [overload for overload in known if not any(x.is_out for x in schema_of(overload).arguments)]
    return without_out or known


def note_torch_compile() -> None:
    """Record that `torch.compile` has been given ttc's backend, so that Dynamo may hold what ttc made of a function."""
    global _backend_is_in_use
    _backend_is_in_use = True


def compile_again() -> None:
    """Have each function that `torch.compile` has run with ttc compile again on its next call.

    Dynamo cannot forget one backend's graphs alone, so those of the others go too. Until `torch.compile` has been given
    ttc's backend this does nothing. A `ttc.Program` stays as it was compiled.
    """
    global _is_postponed
    with compile_lock:
        if not _backend_is_in_use:
            return
        # Dynamo cannot be reset in the middle of a trace, which is when a model's `forward` may import a plug-in.
        _is_postponed = CompileContext.try_get() is not None
        if not _is_postponed:
            torch.compiler.reset()


def compile_again_if_postponed() -> None:
    """Finish a `compile_again` that came while a model was traced. The front ends call this afterwards."""
    if _is_postponed:
        compile_again()
