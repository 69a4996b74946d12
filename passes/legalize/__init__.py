"""One pass for each kind of requirement that ops declare. None of them knows an op by name."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects import aten, tt
from ttc.dialects.text import describe
from ttc.errors import TtcError
from ttc.passes.legalize.dtype import LegalizeDtype
from ttc.passes.legalize.layout import LegalizeLayout
from ttc.passes.legalize.memory import LegalizeMemory
from ttc.passes.legalize.rank import LegalizeRank
from ttc.passes.legalize.tile import LegalizeTile

LEGALIZERS = (LegalizeDtype(), LegalizeRank(), LegalizeLayout(), LegalizeTile(), LegalizeMemory())


def obstacle(op: tt.TtOp, target: tt.Target) -> str | None:
    """Why no legaliser can make ttnn accept `op`, if so."""
    if target.name in op.missing_on:
        return f"{target.name} has no ttnn.{op.ttnn}"
    return next(filter(None, (legalizer.obstacle(op, target) for legalizer in LEGALIZERS)), None)


@dataclass(frozen=True)
class VerifyLegal(ModulePass):
    """Check that ttnn accepts every operand, and that each op left to PyTorch says why."""

    name = "tt-verify-legal"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        for call in op.walk():
            unexplained = (
                isinstance(call, aten.AtenOp) and aten.ONCE not in call.attributes and not call.fallback_reason
            )
            if unexplained or isinstance(call, aten.YieldOp):
                raise TtcError(f"{describe(call)}: is not converted; run convert-aten-to-tt")
            if not isinstance(call, tt.TtOp):
                continue
            if reason := obstacle(call, target):
                raise TtcError(f"{describe(call)}: {reason}")
            for legalizer in LEGALIZERS:
                if rule := legalizer.broken_rule(call, target):
                    raise TtcError(f"{describe(call)}: {rule}; run {legalizer.name}")
