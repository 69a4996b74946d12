"""tt-legalize-memory: move each operand to a memory that its op can read."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.passes.builder import Builder
from ttc.passes.legalize.base import Legalizer


@dataclass(frozen=True)
class LegalizeMemory(Legalizer):
    name = "tt-legalize-memory"

    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        return (
            None if tt.spec_of(value).memory in needs.memories else f"must be in {' or '.join(needs.memories)} memory"
        )

    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        return value if tt.spec_of(value).memory in needs.memories else b.to_memory(value, needs.memories[0])
