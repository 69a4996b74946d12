"""What every way of extending ttc needs: the op that a user names, and a fresh compile once it is registered."""

from __future__ import annotations

import torch

from ttc.capture.private import (
    CustomOpDef,
    OpOverload,
    OpOverloadPacket,
    compile_lock,
    dispatcher_has_op,
    overload_of,
    schema_of,
)
from ttc.errors import TtcError

_dynamo_holds_graphs = False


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
    """Record that Dynamo now holds a graph of ttc's, which `compile_again` has to drop."""
    global _dynamo_holds_graphs
    _dynamo_holds_graphs = True


def compile_again() -> None:
    """Have each function that `torch.compile` has run with ttc compile again on its next call.

    Dynamo cannot forget one backend's graphs alone, so those of the others go too. Before the first compile this does
    nothing. A `ttc.Program` stays as it was compiled.
    """
    global _dynamo_holds_graphs
    with compile_lock:
        if _dynamo_holds_graphs:
            torch.compiler.reset()
            _dynamo_holds_graphs = False
