"""The grouped product of a mixture of experts: runs of rows, each times a matrix of its own.

The runs' lengths are known only on the device, and shapes are static. So the rows are dealt into blocks of one height,
each with rows of one run only, and there are as many blocks as the worst lengths need.
"""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import is_float, rank_of, shape_of
from ttc.passes.aten_to_tt.indexing import select_rows
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers, lowers_library_op
from ttc.passes.aten_to_tt.matmul import matmul
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.aten_to_tt.scans import running

_ROWS_FOR_A_READ = 128  # Gathering and multiplying so many rows takes about as long as reading their matrix.


def _block_height(rows: int, experts: int) -> int:
    """Each block reads a matrix, and each run wastes up to a block. This power of two is about the best balance."""
    best = min(math.sqrt(_ROWS_FOR_A_READ * rows / experts), rows)
    return max(tt.TILE_SIZE, int(2 ** round(math.log2(best))))


def _times_experts(b: Lowering, blocks: Value, weights: Value, chosen: Value) -> Value:
    """Each of the blocks, [count, rows, terms], times the matrix that `chosen`, [1, count], names for it."""
    ones = b.full((1, 1, 1, shape_of(weights)[0]), 1, tt.DType.BF16)
    return b(tt.SparseMatmulOp, b.with_rank(blocks, 4), b.with_rank(weights, 4), sparsity=ones, indices=chosen)


def _passed(b: Lowering, ends: Value, positions: Value) -> Value:
    """For a column of ends and a row of positions, 1 where the run has ended before the position, and else 0."""
    return b(tt.LeOp, ends, b.with_rank(positions, 2))


def _row_by_row(b: Lowering, x: Value, weights: Value, ends: Value) -> Value:
    """For few rows, as in decoding: each is a block, so only the matrices that have a row are read."""
    rows, terms = shape_of(x)
    chosen = reduce(tt.SumOp, b, _passed(b, ends, b.arange(0, rows)), 0)
    return _times_experts(b, b.reshape(x, (rows, 1, terms)), weights, chosen)


def _in_blocks(b: Lowering, x: Value, weights: Value, ends: Value) -> Value:
    """Each run is padded to whole blocks. The padding repeats other rows, and nothing reads its products."""
    (rows, terms), (experts, _, columns) = shape_of(x), shape_of(weights)
    height = _block_height(rows, experts)
    count = experts + (rows - experts) // height  # Reached if all the runs but one have a single row.

    starts = b.slice(b.concat([b.full((1, 1), 0, tt.DType.I32), ends], 0), 0, 0, experts - 1)
    padding = b(tt.BitwiseAndOp, b(tt.SubtractOp, starts, ends), b.tensor(height - 1, tt.DType.I32))
    padded_ends = b(tt.AddOp, ends, running(tt.CumsumOp, b, padding, 0))

    def padding_of(passed: Value) -> Value:
        return reduce(tt.SumOp, b, b(tt.MultiplyOp, passed, padding), 0)

    block_starts = b.arange(0, count * height, height)
    passed = _passed(b, padded_ends, block_starts)
    chosen = reduce(tt.SumOp, b, passed, 0)
    first_rows = b.reshape(b(tt.SubtractOp, b.with_rank(block_starts, 2), padding_of(passed)), (count, 1))
    sources = b(tt.MinimumOp, b(tt.AddOp, first_rows, b.with_rank(b.arange(0, height), 2)), rows - 1)

    products = []
    for first in range(0, count, experts):  # ttnn takes no more blocks in one call than there are matrices.
        last = min(first + experts, count)
        blocks = b.reshape(select_rows(b, x, rows, b.slice(sources, 0, first, last)), (last - first, height, terms))
        products.append(_times_experts(b, blocks, weights, b.slice(chosen, 1, first, last)))
    positions = b.with_rank(b.arange(0, rows), 2)
    places = b(tt.AddOp, positions, padding_of(_passed(b, ends, positions)))
    return select_rows(b, b.reshape(b.concat(products, 1), (count * height, columns)), count * height, places)


@lowers("_grouped_mm")
def grouped_mm(
    b: Lowering, x: Value, weights: Value, ends: Value | None, bias: Value | None = None, *_: object
) -> Value:
    """PyTorch leaves the rows after the last run unspecified. Here they join that run."""
    if bias is not None or not is_float(b.dtype):
        raise Unsupported("ttc has the grouped product only for floats, and without a bias")
    if ends is None:
        return matmul(b, x, weights)
    if (rank_of(x), rank_of(weights)) != (2, 3):
        raise Unsupported("ttnn can group only the rows of the first factor, with a stack of matrices as the second")
    rows, experts = shape_of(x)[0], shape_of(weights)[0]
    b.check_indices(ends, 0, rows + 1)
    if experts == 1:
        return matmul(b, x, weights)
    inner_ends = b.slice(b.reshape(ends, (experts, 1)), 0, 0, experts - 1)
    return (_row_by_row if rows <= experts else _in_blocks)(b, x, weights, inner_ends)


@lowers_library_op("transformers.grouped_mm_fallback.default")
def grouped_mm_of_transformers(b: Lowering, input: Value, weight: Value, offs: Value) -> Value:
    """What Hugging Face's models call for other dtypes than bfloat16. The rows after the last run are zeros."""
    products = b.reshape(grouped_mm(b, input, weight, offs), b.shape)
    rows, experts = b.shape[0], shape_of(weight)[0]
    in_a_run = b(tt.LtOp, b.reshape(b.arange(0, rows), (rows, 1)), b.slice(offs, 0, experts - 1, experts))
    return b(tt.WhereOp, b.promote(in_a_run), products, 0.0)
