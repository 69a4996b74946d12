"""Looks up rows by a table, in any dtype, with ttnn.embedding."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of
from ttc.passes.aten_to_tt.indexing import index_select
from ttc.passes.aten_to_tt.lowering import BFLOAT16_MAX, Lowering, Value
from ttc.passes.rewrite.tables import Table


def _bfloat16_terms(b: Lowering, x: Value, exact: bool) -> list[Value]:
    """bfloat16 tensors whose sum is `x`, the largest first.

    Three give any float32 exactly. Two give more of its bits than a matrix product reads.
    """
    if dtype_of(x) == tt.DType.BF16:
        return [x]
    terms = []
    for _ in range(2 if exact else 1):
        # An infinity has to stay in the last term: subtracting it from itself would give NaN.
        finite = b(tt.HardtanhOp, x, min_val=-BFLOAT16_MAX, max_val=BFLOAT16_MAX) if exact else x
        terms.append(b.cast(finite, tt.DType.BF16))
        x = b(tt.SubtractOp, x, b.cast(terms[-1], dtype_of(x)))
    return [*terms, b.cast(x, tt.DType.BF16)]


def look_up(
    b: Lowering,
    rows: Value,
    table: Table,
    images: tuple[int, int] | None,
    shape: Shape | None = None,
    *,
    valid: Table | None = None,
    exact: bool = True,
) -> Value:
    """The rows that a table of rank 2 names, or zeros where it is not `valid`, in `shape` if that is given.

    `images` is (outer, batch), for a mesh that splits the batch. It promises that the rows are ordered as
    [outer, batch, -1], that the table's columns go image by image, and that each image reads its own rows alike.
    It is None for rows that are no pixels.

    ttnn.embedding takes only bfloat16, so a float32 is looked up in terms, which are fewer if it need not be `exact`.
    """
    row_count, channels = shape_of(rows)
    shape, dtype = shape or (*table.shape, channels), dtype_of(rows)
    if valid:  # The other entries name an extra row of zeros.
        table = table.where(valid, row_count)

    def with_zeros(x: Value) -> Value:
        return b(tt.PadOp, x, [(0, 1), (0, 0)]) if valid else x

    if not is_float(dtype):
        found = index_select(b, with_zeros(rows), 0, table.upload((math.prod(table.shape),), tt.DType.I32))
        return b.reshape(found, shape)
    index = table.upload(table.shape, tt.DType.U32)

    def embed(term: Value) -> Value:
        op = b.op(tt.EmbeddingOp, index, with_zeros(term))
        if images:
            op.attributes[tt.IMAGES] = LiteralAttr(images)
        return b.cast(b.reshape(op.result, shape), dtype)

    *larger_terms, smallest = _bfloat16_terms(b, rows, exact)
    total = embed(smallest)
    for term in reversed(larger_terms):
        total = b(tt.AddOp, total, embed(term))
    return total
