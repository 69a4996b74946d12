"""A look-up of windows has one table for the whole batch. Each chip needs only the part for its first few images."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tensors import shape_of
from ttc.passes.aten_to_tt.windows import IMAGES, Table
from ttc.passes.rewrite.builder import Builder


class LookUp(NamedTuple):
    op: tt.EmbeddingOp
    rows: SSAValue  # Without the row of zeros.
    outer: int
    images: int

    @classmethod
    def of(cls, op: Operation) -> LookUp | None:
        if not isinstance(op, tt.EmbeddingOp) or not isinstance(images := op.attributes.get(IMAGES), LiteralAttr):
            return None
        pad = producer(op.table, tt.PadOp)
        rows = pad.input if pad and pad.padding == ((0, 1), (0, 0)) and pad.location == op.location else op.table
        return cls(op, rows, *images.data)  # type: ignore[misc]

    def for_share(self, b: Builder, table: SSAValue, rows: SSAValue) -> SSAValue:
        """`table` is on the host, and `rows` are one chip's."""
        whole, share = (shape_of(x)[0] // self.outer for x in (self.rows, rows))
        height, width = shape_of(table)
        first = Table(b, table).call("slice.Tensor", (height, width * share // whole), 1, 0, width * share // whole)
        index = (first // whole * share + first % whole).upload(first.shape, tt.DType.U32)
        return b(tt.EmbeddingOp, index, rows if self.rows is self.op.table else b(tt.PadOp, rows, [(0, 1), (0, 0)]))
