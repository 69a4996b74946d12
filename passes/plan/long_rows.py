"""tt-spread-long-rows: spread reductions, softmax and the norms of a few long rows over the grid.

Their kernels give each core whole rows of tiles. But ttnn deals out a reduction of floats down the columns, however few
those are, and any elementwise op. Each op is written in those terms if the estimate says that this is faster.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.tensors import ceil_div, dtype_of, is_float, rank_of, shape_of, with_size
from ttc.dialects.tt.l1 import own_shards
from ttc.dialects.tt.timing.rates import rates_of
from ttc.dialects.tt.timing.streams import norm_time
from ttc.passes.analysis.footprint import FEW_TILES, dense_matrix, is_mostly_padding, tile_count
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite

rules = Rules()

_USABLE_L1 = 0.85
_ARGMAX_SHARE = 32  # Bytes: the least of each row that ttnn.argmax gives a core.


def _time(b: Builder) -> float:
    """That of the ops built so far."""
    return sum(op.time(op.as_planned, b.target) for op in b.ops if isinstance(op, tt.TtOp))


def _lines(x: SSAValue, dim: int) -> int:
    """How many lines of tiles run along `dim`. A kernel gives each to one core."""
    return tile_count(with_size(shape_of(x), dim, 1))


def _keeps_few_busy(x: SSAValue, dim: int, target: tt.Target) -> bool:
    return tile_count(shape_of(x)) > FEW_TILES and _lines(x, dim) < target.few_cores


def _is_faster(b: Builder, x: SSAValue, dim: int) -> bool:
    """Whether the ops built so far beat one kernel that goes along the lines of `x`."""
    lines = _lines(x, dim)
    as_rows = tt.spec_of(x)._replace(shape=(lines * tt.TILE_SIZE, tile_count(shape_of(x)) // lines * tt.TILE_SIZE))
    return _time(b) < norm_time([as_rows], b.target)


def _swap(b: Builder, x: SSAValue) -> SSAValue:
    return b.move_dim(b.with_rank(x, 2), -1, -2)


def _reduce(b: Builder, kind: type[tt.TtOp], x: SSAValue, dims: list[int]) -> SSAValue:
    """Reduce, with the rows turned into columns if they are few."""
    is_one_long_row = _lines(x, -1) == 1 and tile_count(shape_of(x)) > b.target.cores
    if -1 not in dims or not (is_one_long_row or _keeps_few_busy(x, -1, b.target)):
        return b(kind, x, dims)
    if -2 in dims and shape_of(x)[-2] > tt.TILE_SIZE:  # The columns first, which leaves one row of each matrix.
        return _reduce(b, kind, b(kind, x, [-2]), [dim for dim in dims if dim != -2])
    result = _swap(b, b(kind, _swap(b, x), [-2]))
    others = [dim for dim in dims if dim != -1]
    return b(kind, result, others) if others else result


def _folded(b: Builder, x: SSAValue) -> SSAValue:
    """Each row as a matrix that fills its tiles."""
    return b.reshape(x, (*shape_of(x)[:-1], *dense_matrix(shape_of(x)[-1])))


def _is_better_folded(x: SSAValue) -> bool:
    """Whether the rows are too few to fill their tiles, and their length has factors that do."""
    *batch, length = shape_of(x)
    return is_mostly_padding(shape_of(x)) and 4 * tile_count((*batch, *dense_matrix(length))) < tile_count(shape_of(x))


@rules.on(tt.ReductionOp)
def spread_reduction(b: Builder, op: tt.ReductionOp) -> SSAValue | None:
    x, kind, dims = op.input, type(op), sorted(op.dims)
    if -1 not in dims or not _keeps_few_busy(x, -1, b.target):
        return None
    if _is_better_folded(x) or not is_float(dtype_of(x)):  # ttnn deals out no columns of integers.
        x, dims = _folded(b, x), [*(dim - 1 for dim in dims), -1]
    result = _reduce(b, kind, x, dims)
    result = b.reshape(result, shape_of(op.result))
    return result if _is_faster(b, op.input, -1) else None


@rules.on(tt.SumOp)
def spread_outer_sum(b: Builder, op: tt.SumOp) -> SSAValue | None:
    """ttnn sums bfloat16 over a dimension outside the tiles with a core for each tile of the result."""
    x, outermost = op.input, min(op.dims)
    if dtype_of(x) != tt.DType.BF16 or outermost > -3:
        return None
    if not _keeps_few_busy(x, outermost, b.target):
        return None
    shape = shape_of(x)
    kept, length, rest = shape[:outermost], shape[outermost], shape[outermost + 1 :]
    groups, _ = dense_matrix(length)
    partial_sums = b(tt.SumOp, b.reshape(x, (*kept, groups, length // groups, *rest)), [outermost])
    result = b(tt.SumOp, b.reshape(partial_sums, (*kept, groups, *rest)), op.dims)
    return result if groups > 1 else None


def _widened(b: Builder, x: SSAValue) -> SSAValue:
    """The kernels keep their steps in float32."""
    return b.cast(x, tt.DType.F32) if b.target.accumulates_in_float32 else x


@rules.on(tt.SoftmaxOp)
def spread_softmax(b: Builder, op: tt.SoftmaxOp) -> SSAValue | None:
    if not _keeps_few_busy(op.input, op.dim, b.target):
        return None
    x, dims = op.input, [op.dim]
    if op.dim == -1 and _is_better_folded(x):
        x, dims = _folded(b, x), [-2, -1]
    largest = _widened(b, _reduce(b, tt.MaxOp, x, dims))
    powers = b(tt.ExpOp, b(tt.SubtractOp, _widened(b, x), largest))
    result = b(tt.DivideOp, powers, _reduce(b, tt.SumOp, powers, dims))
    result = b.reshape(b.cast(result, dtype_of(op.result)), shape_of(op.result))
    return result if _is_faster(b, op.input, op.dim) else None


def _fits_in_shards(op: tt.NormOp, target: tt.Target) -> bool:
    """Then a row of cores shares each row. Its buffers lie beside a shard of the input and one of the result."""
    result = tt.spec_of(op.result)
    if (place := own_shards(result, target)) is None:
        return False
    buffers = max(config.l1_bytes for config in op.configs(target))
    return buffers + 2 * tt.bytes_per_core(result.at(place), target) < _USABLE_L1 * target.l1


@rules.on(tt.NormOp)
def spread_norm(b: Builder, op: tt.NormOp) -> SSAValue | None:
    if not _keeps_few_busy(op.input, -1, b.target) or _fits_in_shards(op, b.target):
        return None
    is_folded = _is_better_folded(op.input)
    dims = [-2, -1] if is_folded else [-1]

    def prepared(value: SSAValue) -> SSAValue:
        return _widened(b, _folded(b, value) if is_folded else value)

    x = prepared(op.input)
    if op.residual_input_tensor is not None:
        x = b(tt.AddOp, x, prepared(op.residual_input_tensor))
    if isinstance(op, tt.LayerNormOp):
        x = b(tt.SubtractOp, x, _reduce(b, tt.MeanOp, x, dims))
    variance = _reduce(b, tt.MeanOp, b(tt.MultiplyOp, x, x), dims)
    x = b(tt.MultiplyOp, x, b(tt.RsqrtOp, b(tt.AddOp, variance, op.epsilon)))
    for kind, value in ((tt.MultiplyOp, op.weight), (tt.AddOp, op.bias)):
        if value is not None:
            x = b(kind, x, prepared(value))
    result = b.reshape(b.cast(x, dtype_of(op.result)), shape_of(op.result))
    return result if _is_faster(b, op.input, -1) else None


@rules.on(tt.ArgmaxOp)
def spread_argmax(b: Builder, op: tt.ArgmaxOp) -> SSAValue | None:
    """Unlike the others, its cores share out each row, so it is many short rows that keep few of them busy."""
    x, (*batch, length) = op.input, shape_of(op.input)
    cores = ceil_div(tt.Spec((length,), tt.spec_of(x).dtype, tt.Layout.ROW_MAJOR).nbytes, _ARGMAX_SHARE)
    if tile_count(shape_of(x)) <= FEW_TILES or cores >= b.target.few_cores or rank_of(x) > tt.LtOp.lhs.max_rank:
        return None
    if tt.DType.I32 not in b.target.dtypes:
        return None
    is_smaller = b.cast(b(tt.LtOp, x, b(tt.MaxOp, x, [-1])), tt.DType.I32)
    first = b(tt.MinOp, b(tt.AddOp, b(tt.MultiplyOp, is_smaller, length), b.arange(0, length)), [-1])
    result = b.to_layout(b.cast(first, tt.DType.U32), tt.Layout.ROW_MAJOR)
    return result if _time(b) < math.prod(batch) * 2 * rates_of(b.target).streams.row else None


@dataclass(frozen=True)
class SpreadLongRows(ModulePass):
    """Write the reductions, softmax and norms that would keep few cores busy in terms of ops that use them all."""

    name = "tt-spread-long-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, rules, repeat=False)
