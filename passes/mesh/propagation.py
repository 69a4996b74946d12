"""Decides how each tensor of a function is split, and how each op needs its operands."""

from __future__ import annotations

import math
from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ttc.dialects import control, tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.dialects.tt import Split, SplitPlan
from ttc.passes.analysis.constants import is_constant

_SMALLEST_SPLIT_WEIGHT = tt.TILE_SIZE**2  # Elements for each chip.


def _uploads_input(op: tt.TtOp) -> bool:
    return op.uploaded is not None and not is_host_constant(op.uploaded)


class Propagation:
    """Follows the splits forwards from the inputs, or from the weights if those are to be split."""

    def __init__(self, function: FuncOp, chips: int, *, split_weights: bool) -> None:
        self._chips, self._split_weights = chips, split_weights
        self.splits: dict[SSAValue, Split | None] = {}
        self.plans: dict[Operation, SplitPlan] = {}
        inputs = (shape_of(op.result) for op in function.walk() if isinstance(op, tt.TtOp) and _uploads_input(op))
        largest = max(inputs, key=lambda shape: (len(shape) > 1, math.prod(shape)), default=())
        self._batch = largest[0] if largest and largest[0] > 1 and not split_weights else None
        self.splits.update((x, self._between_programs(x)) for x in function.args)
        self._block(function.body.block)

    def _along(self, shape: Shape, dim: int) -> Split:
        return Split(dim, 1, shape[dim] if shape[dim] % self._chips else self._chips)

    def _between_programs(self, value: SSAValue) -> Split | None:
        """How a tensor is split on its way between two programs. Its type alone decides, so that they agree."""
        divides = tt.is_ttnn(value) and rank_of(value) > 1 and shape_of(value)[0] % self._chips == 0
        return Split(0, 1, self._chips) if divides else None

    def _weight_split(self, op: tt.TtOp) -> Iterator[tuple[int, Split]]:
        """The position of the op's weight and a split of its columns, if it has one that is worth splitting."""
        if not self._split_weights or (position := op.splittable_weight) is None:
            return
        shape = shape_of(op.operands[position])
        is_large = math.prod(shape) >= _SMALLEST_SPLIT_WEIGHT * self._chips
        if is_constant(op.operands[position]) and is_large and len(shape) == 2 and shape[1] >= self._chips:
            yield position, self._along(shape, 1)

    def _look_up_plan(self, op: tt.TtOp) -> SplitPlan | None:
        """For a look-up of windows whose rows are split by images. It lists no operands, since it needs other ones."""
        if (look_up := op.as_window_look_up()) is None or (rows := self.splits.get(look_up.rows)) is None:
            return None
        by_images = rows.dim == 0 and rows.before == look_up.outer and look_up.images % rows.units == 0
        return SplitPlan([], Split(1, 1, rows.units)) if by_images else None

    def _plan(self, op: tt.TtOp) -> SplitPlan:
        whole = SplitPlan([None] * len(op.operands))
        if _uploads_input(op) and shape_of(op.result)[:1] == (self._batch,):
            return whole._replace(result=self._along(shape_of(op.result), 0))
        if plan := self._look_up_plan(op):
            return plan
        given = [(position, split) for position, x in enumerate(op.operands) if (split := self.splits.get(x))]
        plans = (op.plan_split(position, split, self._chips) for position, split in (*given, *self._weight_split(op)))
        return next(filter(None, plans), whole)

    def _regions(self, op: control.ControlOp) -> None:
        """A carry is split if the loop gets or makes it so. Sequences and their rows stay whole."""
        channels = list(op.channels())

        def spread_to_receivers() -> bool:
            """Gives whether some receiver is now split that was not."""
            changed = False
            for feeds, receivers in channels:
                split = next(filter(None, (self.splits.get(user.operands[index]) for user, index in feeds)), None)
                if split and not self.splits.get(receivers[0]):
                    self.splits.update(dict.fromkeys(receivers, split))
                    changed = True
            return changed

        spread_to_receivers()
        while True:
            for block in op.blocks:
                self._block(block)
            if not spread_to_receivers() or isinstance(op, control.CondOp):
                break
        for feeds, receivers in channels:
            for user, index in feeds:
                self.plans[user].operands[index] = self.splits.get(receivers[0])

    def _block(self, block: Block) -> None:
        for op in block.ops:
            self.plans[op] = SplitPlan([None] * len(op.operands))
            if isinstance(op, control.ControlOp):
                self._regions(op)
            elif isinstance(op, tt.TtOp) and op.results:
                plan = self.plans[op] = self._plan(op)
                is_gathered = op.gathers_columns and any(plan.operands[op.splittable_weight :])
                self.splits.update(dict.fromkeys(op.results, None if is_gathered else plan.result))
            elif not isinstance(op, control.YieldOp):
                self.plans[op] = SplitPlan(list(map(self._between_programs, op.operands)))
                self.splits.update((x, self._between_programs(x)) for x in op.results)
