"""tt-fuse-shuffles: many steps that only reorder a tensor's rows are one look-up, by a table that the host makes once.

Attention in shifted windows rolls an image along two dimensions and cuts it into windows, which is seven steps.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of, with_size
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()

_STEPS = (tt.ReshapeOp, tt.PermuteOp, tt.SliceOp, tt.ConcatOp)
_FEWEST_STEPS = 4  # Besides reshapes. A look-up needs its table in rows and in DRAM, which can be one more op.
_WIDEST = 4096  # The kernel holds 32 rows in L1.


def _moves_whole_rows(op: object) -> bool:
    if not isinstance(op, _STEPS) or min(map(rank_of, (*op.operands, op.result))) < 2:
        return False
    if isinstance(op, tt.PermuteOp):
        return bool(op.dims[-1] == len(op.dims) - 1)
    return all(shape_of(x)[-1] == shape_of(op.result)[-1] for x in op.operands)


def _steps_before(last: tt.TtOp) -> tuple[set[Operation], set[SSAValue]]:
    """The ops that move rows for `last` alone, with `last`, and the tensors from which they take them."""
    steps: set[Operation] = {last}
    sources = set(last.operands)

    def is_private(x: SSAValue) -> bool:
        is_step = isinstance(x.owner, Operation) and _moves_whole_rows(x.owner) and x.owner.parent is last.parent
        return is_step and all(use.operation in steps for use in x.uses)

    while found := {x.owner for x in sources if isinstance(x.owner, Operation) and is_private(x)}:
        steps |= found
        sources = {x for op in steps for x in op.operands if x.owner not in steps}
    return steps, sources


def _table(b: Builder, source: SSAValue, result: SSAValue) -> SSAValue:
    """For each row of `result`, its number in `source`: the same steps on those numbers, in PyTorch."""

    @cache
    def numbers(value: SSAValue) -> SSAValue:
        op, shape = value.owner, shape_of(value)[:-1]
        if value is source:
            counted = b.once("arange.start_step", (math.prod(shape),), "i64", 0, math.prod(shape), 1)
            return b.once("reshape", shape, "i64", counted, shape)
        if isinstance(op, tt.ConcatOp):
            return b.once("cat", shape, "i64", list(map(numbers, op.inputs)), op.dim + 1)
        assert isinstance(op, _STEPS)
        table = numbers(op.operands[0])
        if isinstance(op, tt.PermuteOp):
            return b.once("permute", shape, "i64", table, op.dims[:-1])
        if isinstance(op, tt.SliceOp):
            for dim in (dim + rank_of(value) for dim in op.resized_dims(value)):
                bounds = op.starts[dim], op.ends[dim], op.steps[dim]
                table = b.once("slice.Tensor", with_size(shape_of(table), dim, shape[dim]), "i64", table, dim, *bounds)
            return table
        return b.once("reshape", shape, "i64", table, shape)

    return numbers(result)


@rules.on(*_STEPS)
def look_up(b: Builder, op: tt.TtOp) -> SSAValue | None:
    goes_on = all(_moves_whole_rows(use.operation) for use in op.result.uses)
    if goes_on or not _moves_whole_rows(op) or dtype_of(op.result) != tt.DType.BF16:
        return None
    *leading, width = shape_of(op.result)
    steps, (source, *others) = _steps_before(op)
    if others or sum(not isinstance(step, tt.ReshapeOp) for step in steps) < _FEWEST_STEPS or is_constant(source):
        return None
    takes_most_rows = 2 * math.prod(leading) >= math.prod(shape_of(source)[:-1])  # All of them are converted.
    if not takes_most_rows or not tt.TILE_SIZE <= width <= _WIDEST or not b.has_kernel(tt.EmbeddingOp):
        return None
    index = b(tt.FromTorchOp, _table(b, source, op.result), (math.prod(leading[:-1]), leading[-1]), tt.DType.U32)
    rows = b.reshape(source, (math.prod(shape_of(source)[:-1]), width))
    return b.reshape(b(tt.EmbeddingOp, index, rows), shape_of(op.result))


@dataclass(frozen=True)
class FuseShuffles(RulePass):
    """Make one look-up of many steps that reorder a tensor's rows."""

    name = "tt-fuse-shuffles"
    rules = rules
