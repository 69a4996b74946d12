"""A look-up of windows has one table for the whole batch. Each chip needs only the part for its first few images."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.passes.aten_to_tt.windows import Table
from ttc.passes.rewrite.builder import Builder


def look_up_share(b: Builder, look_up: tt.WindowLookUp, table: SSAValue, rows: SSAValue) -> SSAValue:
    """The look-up in one chip's `rows`. `table` is the whole one, on the host."""
    whole, share = (shape_of(x)[0] // look_up.outer for x in (look_up.rows, rows))
    height, width = shape_of(table)
    first = Table(b, table).call("slice.Tensor", (height, width * share // whole), 1, 0, width * share // whole)
    index = (first // whole * share + first % whole).upload(first.shape, tt.DType.U32)
    return b(tt.EmbeddingOp, index, b(tt.PadOp, rows, [(0, 1), (0, 0)]) if look_up.has_zero_row else rows)
