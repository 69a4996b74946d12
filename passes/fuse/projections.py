"""tt-fuse-projections: one linear and one split for query, key and value, wherever their heads go next.

`tt-fuse-heads` starts from attention, and so does not find the keys and values that first go into a cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import is_training
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of
from ttc.passes.fuse.heads import FuseHeads, is_plain
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, folds, private_producer, rewrite
from ttc.passes.simplify.cleanup import DeadCodeElimination
from ttc.passes.simplify.sink_movement import SinkMovement

rules = Rules()


class _Part(NamedTuple):
    """Rows, and the same elements as heads."""

    rows: SSAValue
    heads: SSAValue
    head_count: int
    size: int
    is_transposed: bool  # Whether `heads` is [batch, heads, length, size]. If not, it is only reshaped.


def _only_user(value: SSAValue) -> Operation | None:
    return next(iter(value.uses)).operation if value.has_one_use() else None


def _as_heads(rows: SSAValue) -> _Part | None:
    reshape = _only_user(rows)
    if not isinstance(reshape, tt.ReshapeOp) or rank_of(reshape.result) < 3 or not is_float(dtype_of(rows)):
        return None
    size, width = reshape.shape[-1], shape_of(rows)[-1]
    if size % tt.TILE_SIZE or width % size or (size < width and width // size not in reshape.shape[-3:-1]):
        return None
    permute = _only_user(reshape.result)
    if isinstance(permute, tt.PermuteOp) and permute.dims == (0, 2, 1, 3) and reshape.shape[2] == width // size:
        return _Part(rows, permute.result, width // size, size, is_transposed=True)
    return _Part(rows, reshape.result, width // size, size, is_transposed=False)


def _triples(source: SSAValue, position: Mapping[Operation, int]) -> Iterator[list[_Part]]:
    """The three linears or the three slices of `source`, in the order that has the query first."""
    users = [use.operation for use in source.uses if use.index == 0]
    linears = [op for op in users if isinstance(op, tt.LinearOp) and is_plain(op)]
    slices = [op for op in users if isinstance(op, tt.SliceOp) and shape_of(op.result)[:-1] == shape_of(source)[:-1]]
    linears.sort(key=lambda op: (-shape_of(op.result)[-1], position[op]))
    slices.sort(key=lambda op: op.starts)
    for ops in (linears, slices):
        parts = [part for op in ops if (part := _as_heads(op.result))]
        if len(parts) == 3 and len({op.parent for op in ops}) == len({part.size for part in parts}) == 1:
            query, key, value = parts
            if key.head_count == value.head_count and query.head_count % key.head_count == 0:
                yield parts


def _split(b: Builder, parts: list[_Part]) -> Sequence[SSAValue] | None:
    """The heads from one op. `tt-fuse-heads` then makes one linear of the concat, or drops it."""
    rows = [part.rows for part in parts]
    counts = {"num_heads": parts[0].head_count, "num_kv_heads": parts[1].head_count}
    if all(part.is_transposed for part in parts):
        batch, _, length, _ = shape_of(parts[0].heads)
        if any(shape_of(part.heads)[::2] != (batch, length) for part in parts):
            return None
        joined = b.concat(rows, -1)
        return b.op(tt.SplitHeadsOp, b.reshape(joined, (batch, length, shape_of(joined)[-1])), **counts).results
    spec = tt.spec_of(rows[0])
    fits = spec.tiles[0] == 1 and math.prod(spec.shape[:-1]) <= b.target.cores and spec.dtype == tt.DType.BF16
    if any(part.is_transposed for part in parts) or not fits or not b.has_kernel(tt.DecodeHeadsOp):
        return None
    heads = [b.to_memory(x, tt.Memory.DRAM) for x in b.op(tt.DecodeHeadsOp, b.concat(rows, -1), **counts).results]
    return [b.reshape(x, shape_of(part.heads)) for x, part in zip(heads, parts, strict=True)]


def _needed_later(op: Operation, first: Operation, position: Mapping[Operation, int]) -> Iterator[Operation]:
    """`op` and the ops that it needs, as far as they come after `first`."""
    if position.get(op, -1) > position[first]:
        yield op
        for owner in (value.owner for value in op.operands if isinstance(value.owner, Operation)):
            yield from _needed_later(owner, first, position)


def _fuse(parts: list[_Part], position: dict[Operation, int], target: tt.Target) -> bool:
    makers = [part.rows.owner for part in parts if isinstance(part.rows.owner, Operation)]
    b = Builder(makers[0], target)
    if (heads := _split(b, parts)) is None:
        b.discard()
        return False
    first = min(makers, key=position.__getitem__)  # Its heads may be used before the other linears run.
    later = sorted({x for op in makers for x in _needed_later(op, first, position)}, key=position.__getitem__)
    for op in later:
        op.detach()
    Rewriter.insert_op([*later, *b.take()], InsertPoint.after(first))
    position.update(dict.fromkeys(later, position[first]))
    for part, new in zip(parts, heads, strict=True):
        part.heads.replace_all_uses_with(new)
    return True


@rules.on(tt.PermuteOp)
def to_heads(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    """For the heads that no split has taken, as in cross-attention, where query and key have lengths of their own."""
    reshape = producer(op.input, tt.ReshapeOp) if is_training(op) else private_producer(op.input, tt.ReshapeOp, op)
    if reshape is None or op.dims != (0, 2, 1, 3) or not is_float(dtype_of(op.result)):
        return None
    batch, heads, length, size = shape_of(op.result)
    if size % tt.TILE_SIZE or shape_of(reshape.input)[-1] != heads * size or not b.has_kernel(tt.ToHeadsOp):
        return None
    if isinstance(reshape.input.owner, tt.FromTorchOp):  # The upload reshapes it at no cost.
        return None
    return b(tt.ToHeadsOp, b.reshape(reshape.input, (batch, 1, length, heads * size)), num_heads=heads)


@dataclass(frozen=True)
class FuseProjections(ModulePass):
    """Make one linear and one split for a query, and for a key and a value that go into a cache."""

    name = "tt-fuse-projections"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, position = tt.target_of(op), {call: index for index, call in enumerate(op.walk())}
        shared = dict.fromkeys(call.operands[0] for call in position if isinstance(call, tt.LinearOp | tt.SliceOp))
        fused = [_fuse(parts, position, target) for source in shared for parts in list(_triples(source, position))]
        if any(fused):
            DeadCodeElimination().apply(ctx, op)
            FuseHeads().apply(ctx, op)
            SinkMovement().apply(ctx, op)  # A norm of heads may stand between two reshapes.
        rewrite(ctx, op, rules, patterns_of=folds)
