"""tt-legalize-layout: put each operand in tiles or in rows, as its op needs."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.passes.legalize.base import Legalizer
from ttc.passes.rewrite.builder import Builder


@dataclass(frozen=True)
class LegalizeLayout(Legalizer):
    """Put each operand in tiles or in rows, as its op needs."""

    name = "tt-legalize-layout"

    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        return None if needs.layout in (None, tt.spec_of(value).layout) else f"must be in {needs.layout} layout"

    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        return value if needs.layout is None else b.to_layout(value, needs.layout)
