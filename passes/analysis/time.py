"""The estimated time of a planned program's kernels, on one chip. An op in a loop counts once."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ttc.dialects import tt
from ttc.dialects.module import FORWARD, functions


def kernel_times(module: ModuleOp) -> dict[tt.TtOp, float]:
    """In nanoseconds, for each op of @forward."""
    target = tt.target_of(module)
    calls = (op for op in functions(module)[FORWARD].walk() if isinstance(op, tt.TtOp))
    return {op: op.time(op.as_planned, target) for op in calls}
