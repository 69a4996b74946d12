"""tt-legalize-tile: extend what must fill whole tiles, and set the padding that an op reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import shape_of
from ttc.passes.analysis.liveness import users_of
from ttc.passes.legalize.base import Legalizer
from ttc.passes.rewrite.builder import Builder


def _missing(value: SSAValue, dim: int) -> int:
    """How many elements the last tile along `dim` lacks."""
    size = (1, 1, *shape_of(value))[dim]  # A scalar or a vector is stored as a matrix.
    return tt.whole_tiles(size) - size


def _reads_padding(needs: tt.Operand, value: SSAValue) -> bool:
    return needs.padding is not None and _missing(value, needs.padded_dim) > 0


def _known_padding(value: SSAValue) -> float | None:
    """What the tile padding of `value` surely holds, or None. With a second user, that one could overwrite it."""
    op = producer(value, tt.TtOp)
    if len(users_of(value)) != 1 or op is None:
        return None
    if isinstance(op, tt.FillPaddingOp):
        return cast(float, op.value)
    return _known_padding(op.operands[0]) if op.copies_tiles else None


@dataclass(frozen=True)
class LegalizeTile(Legalizer):
    """Extend what must fill whole tiles, and set the tile padding that an op reads."""

    name = "tt-legalize-tile"
    goes_by_types = False

    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        if needs.whole_tiles and _missing(value, -1):
            return "must fill whole tiles along its last dimension"
        if _reads_padding(needs, value) and _known_padding(value) != needs.padding:
            return f"must have {needs.padding} in its tile padding"
        return None

    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        if needs.whole_tiles and (missing := _missing(value, -1)):
            extended = b(tt.PadOp, b.to_layout(value, tt.Layout.ROW_MAJOR), [(0, missing)])
            value = b.to_layout(extended, tt.Layout.TILE)
        return b(tt.FillPaddingOp, value, needs.padding) if _reads_padding(needs, value) else value

    def restore(self, b: Builder, op: tt.TtOp, result: SSAValue, spec: tt.Spec) -> SSAValue:
        return b.slice(result, -1, 0, spec.shape[-1])
