"""Rewrites a function for one chip's shares, with a collective wherever an op needs more than its share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of, with_size
from ttc.passes.mesh.look_ups import LookUp
from ttc.passes.mesh.propagation import Plan, Propagation, Split
from ttc.passes.rewrite.builder import Builder


class Partition:
    def __init__(self, function: FuncOp, found: Propagation, target: tt.Target) -> None:
        self._found, self._target, self._chips = found, target, target.chips
        self._new: dict[SSAValue, SSAValue] = {}
        self.function = function.clone_without_regions()
        self.function.body.add_block(self._block(function.body.block))
        self.function.update_function_type()

    def _type(self, value: SSAValue) -> Attribute:
        if (split := self._found.splits.get(value)) is None:
            return value.type
        return tt.TensorType(tt.spec_of(value)._replace(shape=split.local(shape_of(value), self._chips), split=True))

    def _by_units(self, b: Builder, x: SSAValue, split: Split, shape: Shape) -> tuple[SSAValue, int]:
        """`x`, and a dimension of it along which the chips' shares simply follow each other."""
        if split.before == 1:
            return x, split.dim - len(shape)
        outer = split.outer(shape)
        return b.reshape(x, (outer, math.prod(shape_of(x)) // outer)), -1

    def _gather(self, b: Builder, x: SSAValue, split: Split, shape: Shape) -> SSAValue:
        x, dim = self._by_units(b, b.cast(x, dtype_of(x).replace("ui32", "i32")), split, shape)
        joined = b(tt.AllGatherOp, x, dim, chips=self._chips)
        size = shape_of(x)[dim] // split.share(split.units, self._chips) * split.units
        return b.reshape(b.slice(joined, dim, 0, size), shape)

    def _partition(self, b: Builder, x: SSAValue, split: Split, shape: Shape) -> SSAValue:
        x, dim = self._by_units(b, b.cast(x, dtype_of(x).replace("ui32", "i32")), split, shape)
        size = shape_of(x)[dim]
        spare = [b.slice(x, dim, size - size // split.units, size)] * (-split.units % self._chips)
        share = b(tt.MeshPartitionOp, b.concat([x, *spare], dim), dim, chips=self._chips)
        return b.reshape(share, split.local(shape, self._chips))

    def _add_up(self, b: Builder, x: SSAValue) -> SSAValue:
        """Anything wider than bfloat16 is gathered, since only the local sum is known to keep all its bits."""
        if dtype_of(x) == tt.DType.BF16:
            return b(tt.AllReduceOp, x, chips=self._chips)
        each = b(
            tt.AllGatherOp, b.with_rank(x, max(rank_of(x) + 1, 3)), dim := -max(rank_of(x) + 1, 3), chips=self._chips
        )
        return b.reshape(b(tt.SumOp, each, [dim]), shape_of(x))

    def _upload(self, b: Builder, op: tt.FromTorchOp, split: Split | None) -> SSAValue:
        share = split and {"shape": split.local(op.shape, self._chips), "parts": (split.outer(op.shape), split.units)}
        return b.copy(op, input=self._new[op.input], **share or {}).result

    def _convert(self, b: Builder, value: SSAValue, x: SSAValue, has: Split | None, wanted: Split | None) -> SSAValue:
        if has == wanted:
            return x
        if upload := producer(value, tt.FromTorchOp):
            return self._upload(b, upload, wanted)
        spec = tt.spec_of(value)
        x = self._gather(b, x, has, spec.shape) if has else x
        x = self._partition(b, x, wanted, spec.shape) if wanted else x
        return b.to_layout(b.cast(x, spec.dtype), spec.layout)

    def _operands(self, b: Builder, op: Operation) -> Iterator[SSAValue]:
        splits = self._found.splits
        for value, wanted in zip(op.operands, self._found.plans[op].operands, strict=True):
            repeat = producer(value, tt.RepeatOp) if isinstance(op, tt.TtOp) and not splits.get(value) else None
            if wanted and repeat and shape_of(repeat.input)[wanted.dim] == 1:  # Every chip's share is the same.
                whole = self._convert(b, repeat.input, self._new[repeat.input], splits.get(repeat.input), None)
                yield b.expand(whole, wanted.local(shape_of(value), self._chips))
            else:
                yield self._convert(b, value, self._new[value], splits.get(value), wanted)

    def _sizes(self, op: tt.TtOp, plan: Plan) -> dict[str, Any]:
        """The arguments that differ for a share."""
        if (split := plan.operands[0] if plan.operands else None) is None:
            return {}
        if isinstance(op, tt.ToTorchOp):
            return {"parts": (split.outer(shape_of(op.input)), split.units)}
        if isinstance(op, tt.ReshapeOp) and plan.result:
            return {"shape": plan.result.local(op.shape, self._chips)}
        if isinstance(op, tt.SliceOp):
            return {"ends": with_size(op.ends, split.dim, split.share(shape_of(op.input)[split.dim], self._chips))}
        return (
            {"batch_size": split.share(op.argument("batch_size"), self._chips)} if "batch_size" in op.parameters else {}
        )

    def _call(self, b: Builder, op: tt.TtOp) -> list[SSAValue]:
        plan = self._found.plans[op]
        if isinstance(op, tt.FromTorchOp):
            return [self._upload(b, op, plan.result)]
        if not plan.operands and (look_up := LookUp.of(op)):
            return [look_up.for_share(b, self._new[look_up.op.index.owner.input], self._new[look_up.rows])]
        operands = self._operands(b, op)
        arguments = {
            name: map_leaves(lambda x: next(operands) if isinstance(x, SSAValue) else x, given)
            for name, given in op.arguments.items()
        }
        arguments |= self._sizes(op, plan)
        if not plan.is_partial:
            results = zip(op.results, b.copy(op, **arguments).results, strict=True)
            return [self._convert(b, old, new, plan.result, self._found.splits.get(old)) for old, new in results]
        bias = arguments.get("bias")
        total = self._add_up(b, b.copy(op, **arguments | ({"bias": None} if bias else {})).result)
        total = b(tt.MultiplyOp, total, 1 / self._chips) if isinstance(op, tt.MeanOp) else total
        return [b(tt.AddOp, total, bias) if bias else total]

    def _other(self, b: Builder, op: Operation) -> list[SSAValue]:
        """A host op, a loop or a branch."""
        operands, types = list(self._operands(b, op)), list(map(self._type, op.results))
        regions = [Region(self._block(region.block)) for region in op.regions]
        settings: dict[str, Any] = {"properties": dict(op.properties), "attributes": dict(op.attributes)}
        return list(b.add(op.create(operands=operands, result_types=types, regions=regions, **settings)).results)

    def _block(self, old: Block) -> Block:
        new = Block(arg_types=map(self._type, old.args))
        self._new.update(zip(old.args, new.args, strict=True))
        for op in old.ops:
            b = Builder(op, self._target)
            results = self._call(b, op) if isinstance(op, tt.TtOp) else self._other(b, op)
            self._new.update(zip(op.results, results, strict=True))
            new.add_ops(b.take())
        return new
