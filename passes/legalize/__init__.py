"""One pass for each kind of requirement that ops declare."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ttc.dialects import aten, tt
from ttc.dialects.text import describe
from ttc.errors import TtcError
from ttc.passes.legalize.dtype import LegalizeDtype
from ttc.passes.legalize.layout import LegalizeLayout
from ttc.passes.legalize.memory import LegalizeMemory
from ttc.passes.legalize.rank import LegalizeRank
from ttc.passes.legalize.rows import LegalizeRows, overlong_rows
from ttc.passes.legalize.tile import LegalizeTile

LEGALIZERS = (LegalizeDtype(), LegalizeRank(), LegalizeLayout(), LegalizeTile(), LegalizeMemory())


def obstacle(op: tt.TtOp, target: tt.Target) -> str | None:
    """The reason why no legaliser can make ttnn accept `op`, or None if they can."""
    return op.ask_once(_first_obstacle, target)


def _first_obstacle(op: tt.TtOp, target: tt.Target) -> str | None:
    if target.name in op.missing_on:
        return f"{target.name} has no ttnn.{op.ttnn}"
    return next(filter(None, (legalizer.obstacle(op, target) for legalizer in LEGALIZERS)), None)


def unconverted(op: Operation, target: tt.Target) -> str | None:
    """The reason why `op` may not be left after `convert-aten-to-tt`, or None if it may."""
    gives_no_reason = isinstance(op, aten.AtenOp) and aten.ONCE not in op.attributes and not op.fallback_reason
    if gives_no_reason or isinstance(op, aten.YieldOp):
        return "is not converted; run convert-aten-to-tt"
    return obstacle(op, target) if isinstance(op, tt.TtOp) else None


def illegal(op: Operation, target: tt.Target) -> str | None:
    """The requirement that an operand of `op` does not meet, if there is one."""
    if isinstance(op, tt.TtOp):
        for legalizer in LEGALIZERS:
            if rule := legalizer.broken_rule(op, target):
                return f"{rule}; run {legalizer.name}"
        if rule := op.ask_once(overlong_rows, target):
            return f"{rule}; run {LegalizeRows.name}"
    return None


@dataclass(frozen=True)
class VerifyLegal(ModulePass):
    """Check that ttnn accepts every operand, and that each op left to PyTorch says why."""

    name = "tt-verify-legal"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        for call in op.walk():
            if reason := unconverted(call, target) or illegal(call, target):
                raise TtcError(f"{describe(call)}: {reason}")
