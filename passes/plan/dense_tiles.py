"""tt-fill-tiles: run elementwise ops on a shape that fills its tiles.

A vector or a column takes 32 times its size in tiles, and [N, 1, 1] takes 1,024 times. An elementwise op does not mind
the shape, so each connected group of them takes a dense one, if that saves more time than the reshapes around it take.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import shape_of
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.dialects.tt.timing.streams import Work, stream_time
from ttc.passes.analysis.footprint import dense_matrix, is_mostly_padding
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import folds, rewrite


def _is_candidate(op: Operation) -> bool:
    """Each operand must have the result's shape or a single element, since no other broadcast outlasts a reshape."""
    if not isinstance(op, tt.ElementwiseOp | tt.TypecastOp) or len(op.results) > 1:
        return False
    shape = shape_of(op.result)
    return is_mostly_padding(shape) and all(shape_of(x) == shape or math.prod(shape_of(x)) == 1 for x in op.operands)


def _whole_operands(op: Operation) -> list[SSAValue]:
    return [x for x in op.operands if math.prod(shape_of(x)) > 1]


def _groups(module: ModuleOp) -> Iterator[set[Operation]]:
    """The candidates that share a tensor, directly or through others."""
    left = set(filter(_is_candidate, module.walk()))
    while left:
        group, waiting = set(), [left.pop()]
        while waiting:
            op = waiting.pop()
            group.add(op)
            values = [*_whole_operands(op), *op.results]
            near = left & {other for x in values for other in (x.owner, *(use.operation for use in x.uses))}
            left -= near
            waiting += near
        yield group


def _reshapes_for_free(value: SSAValue, group: set[Operation]) -> bool:
    """Whether the reshapes at this edge of the group would merge into other reshapes, an upload or a download."""
    outside = {use.operation for use in value.uses} - group
    if value.owner in group:
        return all(isinstance(user, tt.ReshapeOp | tt.ToTorchOp) for user in outside)
    upload = producer(value, tt.FromTorchOp)
    return bool(upload and upload.is_constant) or (not outside and bool(upload or producer(value, tt.ReshapeOp)))


def _pays(group: set[Operation], target: tt.Target) -> bool:
    def time(work: Work, *tensors: tt.Spec) -> float:
        return max(stream_time(work, tensors, target), DISPATCH)

    def dense(spec: tt.Spec) -> tt.Spec:
        return spec._replace(shape=dense_matrix(math.prod(spec.shape)))

    saved, values = 0.0, set()
    for op in group:
        tensors = [*_whole_operands(op), *op.results]
        specs = list(map(tt.spec_of, tensors))
        saved += time("elementwise", *specs) - time("elementwise", *map(dense, specs))
        values.update(tensors)
    reshaped = (tt.spec_of(value) for value in values if not _reshapes_for_free(value, group))
    return saved > sum(time("shuffle", spec, dense(spec)) for spec in reshaped)


def _fill(chosen: set[Operation], b: Builder, op: Operation) -> SSAValue | None:
    if op not in chosen or not isinstance(op, tt.TtOp):
        return None
    shape = shape_of(op.result)

    def reshaped(leaf: Any) -> Any:
        if not isinstance(leaf, SSAValue):
            return leaf
        return b.reshape(leaf, dense_matrix(math.prod(shape)) if shape_of(leaf) == shape else (1, 1))

    arguments = {name: map_leaves(reshaped, given) for name, given in op.arguments.items()}
    return b.reshape(b.copy(op, **arguments).result, shape)


@dataclass(frozen=True)
class FillTiles(ModulePass):
    """Reshape the operands of elementwise ops whose tiles would hold mostly padding."""

    name = "tt-fill-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        if chosen := {member for group in _groups(op) if _pays(group, target) for member in group}:
            rewrite(ctx, op, partial(_fill, chosen), patterns_of=folds)
