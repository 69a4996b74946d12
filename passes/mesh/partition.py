"""Rewrites a function for one chip's shares, with a collective wherever an op needs more than its share."""

from __future__ import annotations

import math
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of
from ttc.dialects.tt import Split, SplitPlan
from ttc.passes.mesh.look_ups import look_up_share
from ttc.passes.mesh.propagation import Propagation
from ttc.passes.rewrite.builder import Builder


def _signed(b: Builder, x: SSAValue) -> SSAValue:
    """Cast uint32 to int32, since the collectives take no uint32."""
    return b.cast(x, tt.DType.I32) if dtype_of(x) == tt.DType.U32 else x


class Partition:
    """Builds `function`, the copy of a function that one chip runs."""

    def __init__(self, function: FuncOp, propagation: Propagation, target: tt.Target) -> None:
        self._splits, self._plans = propagation.splits, propagation.plans
        self._target, self._chips = target, target.chips
        self._local: dict[SSAValue, SSAValue] = {}  # Each original value's counterpart on one chip.
        self.function = function.clone_without_regions()
        self.function.body.add_block(self._rewrite_block(function.body.block))
        self.function.update_function_type()

    def _local_type(self, value: SSAValue) -> Attribute:
        if (split := self._splits.get(value)) is None:
            return value.type
        return tt.TensorType(tt.spec_of(value)._replace(shape=split.local(shape_of(value), self._chips), split=True))

    def _expose_units(self, b: Builder, x: SSAValue, split: Split, shape: Shape) -> tuple[SSAValue, int]:
        """Reshape `x` so that the chips' shares follow each other along one dimension. Gives that dimension too."""
        if split.before == 1:
            return x, split.dim - len(shape)
        outer = split.outer(shape)
        return b.reshape(x, (outer, math.prod(shape_of(x)) // outer)), -1

    def _gather(self, b: Builder, x: SSAValue, split: Split, shape: Shape) -> SSAValue:
        """The whole tensor of this `shape`, without spare units, from the chips' shares `x`."""
        x, dim = self._expose_units(b, _signed(b, x), split, shape)
        joined = b(tt.AllGatherOp, x, dim, chips=self._chips)
        size = shape_of(x)[dim] // split.share(split.units, self._chips) * split.units
        return b.reshape(b.slice(joined, dim, 0, size), shape)

    def _partition(self, b: Builder, x: SSAValue, split: Split, shape: Shape) -> SSAValue:
        """One chip's share of the whole tensor `x`. Copies of the last unit fill up the last chips."""
        x, dim = self._expose_units(b, _signed(b, x), split, shape)
        size = shape_of(x)[dim]
        last_unit = b.slice(x, dim, size - size // split.units, size)
        spare = [last_unit] * (-split.units % self._chips)
        share = b(tt.MeshPartitionOp, b.concat([x, *spare], dim), dim, chips=self._chips)
        return b.reshape(share, split.local(shape, self._chips))

    def _add_up(self, b: Builder, x: SSAValue) -> SSAValue:
        """The sum over the chips. What is wider than bfloat16 is gathered: only a local sum keeps all its bits."""
        if dtype_of(x) == tt.DType.BF16:
            return b(tt.AllReduceOp, x, chips=self._chips)
        rank = max(rank_of(x) + 1, 3)
        stacked = b(tt.AllGatherOp, b.with_rank(x, rank), -rank, chips=self._chips)
        return b.reshape(b(tt.SumOp, stacked, [-rank]), shape_of(x))

    def _resplit(self, b: Builder, value: SSAValue, x: SSAValue, has: Split | None, wanted: Split | None) -> SSAValue:
        """Change the split of `x`, which is one chip's form of `value`, from `has` to `wanted`."""
        if has == wanted:
            return x
        maker = producer(value, tt.TtOp)
        if maker and maker.uploaded:  # To upload it again needs no collective.
            return b.copy(maker, **self._arguments(b, maker, SplitPlan([None], wanted))).result
        spec = tt.spec_of(value)
        if has:
            x = self._gather(b, x, has, spec.shape)
        if wanted:
            x = self._partition(b, x, wanted, spec.shape)
        return b.to_layout(b.cast(x, spec.dtype), spec.layout)

    def _as_split(self, b: Builder, value: SSAValue, wanted: Split | None) -> SSAValue:
        return self._resplit(b, value, self._local[value], self._splits.get(value), wanted)

    def _operand(self, b: Builder, value: SSAValue, wanted: Split | None) -> SSAValue:
        """One chip's form of a tt op's operand. If all its shares are equal, each chip broadcasts its own."""
        maker = producer(value, tt.TtOp)
        if maker and wanted and not self._splits.get(value) and (source := maker.broadcast_operand(wanted.dim)):
            return b.expand(self._as_split(b, source, None), wanted.local(shape_of(value), self._chips))
        return self._as_split(b, value, wanted)

    def _arguments(self, b: Builder, op: tt.TtOp, plan: SplitPlan) -> dict[str, Any]:
        """All the op's arguments, for one chip."""
        operands = (self._operand(b, x, split) for x, split in zip(op.operands, plan.operands, strict=True))

        def for_one_chip(leaf: Any) -> Any:
            return next(operands) if isinstance(leaf, SSAValue) else leaf

        arguments = {name: map_leaves(for_one_chip, given) for name, given in op.arguments.items()}
        return arguments | op.arguments_for_share(plan, self._chips)

    def _sum_of_parts(self, b: Builder, op: tt.TtOp, arguments: dict[str, Any]) -> SSAValue:
        """The result of an op that sums over a dimension that is split."""
        addend = None
        if op.addend:
            addend = arguments[op.addend]
            arguments = arguments | {op.addend: None}
        total = self._add_up(b, b.copy(op, **arguments).result)
        if op.averages:
            total = b(tt.MultiplyOp, total, 1 / self._chips)
        return b(tt.AddOp, total, addend) if addend else total

    def _rewrite_call(self, b: Builder, op: tt.TtOp) -> list[SSAValue]:
        plan = self._plans[op]
        if not plan.operands and (look_up := op.as_window_look_up()):
            return [look_up_share(b, look_up, self._local[look_up.table], self._local[look_up.rows])]
        arguments = self._arguments(b, op, plan)
        if plan.is_partial:
            return [self._sum_of_parts(b, op, arguments)]
        results = zip(op.results, b.copy(op, **arguments).results, strict=True)
        return [self._resplit(b, old, new, plan.result, self._splits.get(old)) for old, new in results]

    def _copy_op(self, b: Builder, op: Operation) -> list[SSAValue]:
        """Copy a host op, a loop or a branch, with its operands and results split as planned."""
        operands = [self._as_split(b, x, split) for x, split in zip(op.operands, self._plans[op].operands, strict=True)]
        types = list(map(self._local_type, op.results))
        regions = [Region(self._rewrite_block(region.block)) for region in op.regions]
        settings: dict[str, Any] = {"properties": dict(op.properties), "attributes": dict(op.attributes)}
        return list(b.add(op.create(operands=operands, result_types=types, regions=regions, **settings)).results)

    def _rewrite_block(self, old: Block) -> Block:
        new = Block(arg_types=map(self._local_type, old.args))
        self._local.update(zip(old.args, new.args, strict=True))
        for op in old.ops:
            b = Builder(op, self._target)
            results = self._rewrite_call(b, op) if isinstance(op, tt.TtOp) else self._copy_op(b, op)
            self._local.update(zip(op.results, results, strict=True))
            new.add_ops(b.take())
        return new
