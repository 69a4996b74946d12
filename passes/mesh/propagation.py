"""Decides how each tensor of a function is split, and how each op needs its operands."""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ttc.dialects import control, tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.tensors import Shape, rank_of, shape_of, with_size
from ttc.passes.analysis.constants import is_constant
from ttc.passes.mesh.dimensions import Labels, signature
from ttc.passes.mesh.look_ups import LookUp

_SMALLEST_SPLIT_WEIGHT = tt.TILE_SIZE**2  # Elements for each chip.


class Split(NamedTuple):
    """Dimension `dim` is taken as [before, units, -1], and each chip has a share of the units.

    There is one unit for each chip if the batch divides evenly. If not, the last chips hold spare units.
    """

    dim: int
    before: int
    units: int

    def outer(self, shape: Shape) -> int:
        return math.prod(shape[: self.dim]) * self.before

    def share(self, size: int, chips: int) -> int:
        return size // self.units * -(-self.units // chips)

    def local(self, shape: Shape, chips: int) -> Shape:
        return with_size(shape, self.dim, self.share(shape[self.dim], chips))

    def reshaped(self, old: Shape, new: Shape) -> Split | None:
        for dim, size in enumerate(new):
            before, left = divmod(self.outer(old), math.prod(new[:dim]))
            if not left and size % (before * self.units) == 0:
                return Split(dim, before, self.units)
        return None


class Plan(NamedTuple):
    operands: list[Split | None]
    result: Split | None = None
    is_partial: bool = False  # The chips' results have to be added up.


class Propagation:
    def __init__(self, function: FuncOp, chips: int, *, split_weights: bool) -> None:
        self._chips, self._split_weights = chips, split_weights
        self.splits: dict[SSAValue, Split | None] = {}
        self.plans: dict[Operation, Plan] = {}
        given = [
            op.result for op in function.walk() if isinstance(op, tt.FromTorchOp) and not is_host_constant(op.input)
        ]
        largest = max(map(shape_of, given), key=lambda shape: (len(shape) > 1, math.prod(shape)), default=())
        self._batch = () if split_weights or largest[:1] == (1,) else largest[:1]
        self.splits.update((x, self.at_rest(x)) for x in function.args)
        self._block(function.body.block)

    def _along(self, shape: Shape, dim: int) -> Split:
        return Split(dim, 1, shape[dim] if shape[dim] % self._chips else self._chips)

    def at_rest(self, value: SSAValue) -> Split | None:
        """How a tensor passes from one program to another. Its type alone decides, so that they agree."""
        divides = tt.is_ttnn(value) and rank_of(value) > 1 and shape_of(value)[0] % self._chips == 0
        return Split(0, 1, self._chips) if divides else None

    def _follow(self, op: tt.TtOp, position: int, split: Split) -> Plan | None:
        """The plan in which one operand is split so."""
        shape = shape_of(op.operands[position])
        if isinstance(op, tt.ReshapeOp):
            result = split.reshaped(shape, op.shape)
            return result and Plan([split], result)
        operands, results = signature(op)
        label = operands[position][split.dim]
        wholes = op.arguments.get("batch_size", split.units)
        if label is None or wholes % split.units or (label not in results and split.units != self._chips):
            return None

        def placed(value: SSAValue, labels: Labels) -> Split | None:
            has_it = label in labels and shape_of(value)[labels.index(label)] > 1
            return split._replace(dim=labels.index(label)) if has_it else None

        wanted = list(map(placed, (*op.operands, op.results[0]), (*operands, results)))
        sizes = {
            shape_of(x)[place.dim] for x, place in zip((*op.operands, op.results[0]), wanted, strict=True) if place
        }
        if any(size % split.units for size in sizes) or (split.before > 1 and (len(sizes) > 1 or label == "images")):
            return None
        return Plan(wanted[:-1], wanted[-1], label not in results)

    def _plan(self, op: tt.TtOp) -> Plan:
        whole = Plan([None] * len(op.operands))
        if isinstance(op, tt.FromTorchOp):
            is_batch = self._batch and op.shape[:1] == self._batch and not is_host_constant(op.input)
            return whole._replace(result=self._along(op.shape, 0) if is_batch else None)
        if isinstance(op, tt.ToTorchOp):
            return Plan([self.splits.get(op.input)])
        rows = self.splits.get(look_up.rows) if (look_up := LookUp.of(op)) else None
        if look_up and rows and (rows.dim, rows.before, look_up.images % rows.units) == (0, look_up.outer, 0):
            return Plan([], Split(1, 1, rows.units))
        offers = [(position, self.splits.get(value)) for position, value in enumerate(op.operands)]
        if self._split_weights and isinstance(op, tt.LinearOp | tt.MatmulOp | tt.EmbeddingOp):
            weight = shape_of(op.operands[1])
            if is_constant(op.operands[1]) and math.prod(weight) >= _SMALLEST_SPLIT_WEIGHT * self._chips:
                offers += [(1, self._along(weight, 1))] if len(weight) == 2 and weight[1] >= self._chips else []
        return next(filter(None, (split and self._follow(op, position, split) for position, split in offers)), whole)

    def _regions(self, op: control.ControlOp) -> None:
        """A carry is split if the loop gets or makes it so. Sequences and their rows stay whole."""
        channels = list(op.channels())

        def settle() -> bool:
            changed = False
            for feeds, receivers in channels:
                split = next(filter(None, (self.splits.get(user.operands[index]) for user, index in feeds)), None)
                if split and not self.splits.get(receivers[0]):
                    self.splits.update(dict.fromkeys(receivers, split))
                    changed = True
            return changed

        settle()
        while True:
            for block in op.blocks:
                self._block(block)
            if not settle() or isinstance(op, control.CondOp):
                break
        for feeds, receivers in channels:
            for user, index in feeds:
                self.plans[user].operands[index] = self.splits.get(receivers[0])

    def _block(self, block: Block) -> None:
        for op in block.ops:
            self.plans[op] = Plan([None] * len(op.operands))
            if isinstance(op, control.ControlOp):
                self._regions(op)
            elif isinstance(op, tt.TtOp) and op.results:
                plan = self.plans[op] = self._plan(op)
                # Columns of embeddings would spread to every residual sum, and be gathered for each norm.
                is_gathered = isinstance(op, tt.EmbeddingOp) and any(plan.operands[1:])
                self.splits.update(dict.fromkeys(op.results, None if is_gathered else plan.result))
            elif not isinstance(op, control.YieldOp):
                self.plans[op] = Plan(list(map(self.at_rest, op.operands)))
                self.splits.update((x, self.at_rest(x)) for x in op.results)
