"""tt-legalize-memory: move each operand to a memory that its op can read."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.passes.legalize.base import Legalizer
from ttc.passes.legalize.rows import can_split, overlong_rows
from ttc.passes.rewrite.builder import Builder


def _reading_place(op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> tt.Place:
    return op.reading_place(needs, value, tt.spec_of(value).place, op.arguments)


@dataclass(frozen=True)
class LegalizeMemory(Legalizer):
    """Move each operand to a memory that its op can read, or into the shards that its config needs."""

    name = "tt-legalize-memory"

    def obstacle(self, op: tt.TtOp, target: tt.Target) -> str | None:
        return None if can_split(op) else overlong_rows(op, target)

    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        place, needed = tt.spec_of(value).place, _reading_place(op, needs, value)
        if place == needed:
            return None
        return f"must be in {needed if needed.shards or place.shards else ' or '.join(needs.memories)} memory"

    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        needed = _reading_place(op, needs, value)
        return value if tt.spec_of(value).place == needed else b(tt.ToMemoryOp, value, str(needed))
