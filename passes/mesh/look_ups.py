"""Rewrites a `tt.WindowLookUp` for one chip, whose rows are those of only some of the images."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.tables import Table


def look_up_share(b: Builder, look_up: tt.WindowLookUp, table: SSAValue, rows: SSAValue) -> SSAValue:
    """The look-up in one chip's `rows`. `table` lists the row numbers for the whole batch, and is on the host."""
    all_pixels = shape_of(look_up.rows)[0] // look_up.outer
    own_pixels = shape_of(rows)[0] // look_up.outer
    height, width = shape_of(table)
    own_width = width * own_pixels // all_pixels
    # Each image has the same pattern, so the entries of the first images serve every chip, once they are renumbered.
    entries = Table(b, table).call("slice.Tensor", (height, own_width), 1, 0, own_width)
    renumbered = entries // all_pixels * own_pixels + entries % all_pixels
    index = renumbered.upload(entries.shape, tt.DType.U32)
    if look_up.has_zero_row:
        rows = b(tt.PadOp, rows, [(0, 1), (0, 0)])
    return b(tt.EmbeddingOp, index, rows)
