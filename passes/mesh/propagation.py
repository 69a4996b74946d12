"""Decides how each tensor of a function is split, and how each op needs its operands."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ttc.dialects import control, tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.forms import Form
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.dialects.tt import Split, SplitPlan
from ttc.passes.analysis.constants import is_constant

_SMALLEST_SPLIT_WEIGHT = tt.TILE_SIZE**2  # Elements for each chip.


def _uploads_input(op: tt.TtOp) -> bool:
    return op.uploaded is not None and not is_host_constant(op.uploaded)


def _parameters(attributes: Iterable[DictionaryAttr] | None) -> set[int]:
    """Of a function's arguments or results, the positions of those that have no batch."""
    return {index for index, entry in enumerate(attributes or ()) if Form.of(entry.data).role.is_parameter}


class Propagation:
    """Follows the splits forwards from the inputs, or from the weights if those are to be split."""

    def __init__(self, function: FuncOp, chips: int, *, split_weights: bool) -> None:
        self._chips, self._split_weights = chips, split_weights
        self.splits: dict[SSAValue, Split | None] = {}
        self.plans: dict[Operation, SplitPlan] = {}
        inputs = (shape_of(op.result) for op in function.walk() if isinstance(op, tt.TtOp) and _uploads_input(op))
        largest = max(inputs, key=lambda shape: (len(shape) > 1, math.prod(shape)), default=())
        # The batch is the first dimension of the largest input, with vectors as a last resort.
        self._batch = largest[0] if largest and largest[0] > 1 and not split_weights else None
        whole = _parameters(function.arg_attrs)
        self.splits.update((x, None if x.index in whole else self._boundary_split(x)) for x in function.args)
        self._visit_block(function.body.block)
        for index in _parameters(function.res_attrs):
            self.plans[control.terminator(function.body.block)].operands[index] = None

    def _split_along(self, shape: Shape, dim: int) -> Split:
        units = self._chips if shape[dim] % self._chips == 0 else shape[dim]
        return Split(dim, before=1, units=units)

    def _boundary_split(self, value: SSAValue) -> Split | None:
        """The split of a tensor that passes from one program to another. Its type alone decides, so that they agree."""
        divides = tt.is_ttnn(value) and rank_of(value) > 1 and shape_of(value)[0] % self._chips == 0
        return Split(dim=0, before=1, units=self._chips) if divides else None

    def _weight_split(self, op: tt.TtOp) -> Iterator[tuple[int, Split]]:
        """The position of the op's weight and a split of its columns, if it has one that is worth splitting."""
        if not self._split_weights or (position := op.splittable_weight) is None:
            return
        shape = shape_of(op.operands[position])
        is_large = math.prod(shape) >= _SMALLEST_SPLIT_WEIGHT * self._chips
        if is_constant(op.operands[position]) and is_large and shape[-1] >= self._chips:
            yield position, self._split_along(shape, len(shape) - 1)

    def _look_up_plan(self, op: tt.TtOp) -> SplitPlan | None:
        """The plan for a `tt.WindowLookUp` whose rows are split by images, or None for any other op.

        It lists no operands, which tells `Partition` to build new ones with `look_up_share`.
        """
        if (look_up := op.as_window_look_up()) is None:
            return None
        if (rows := self.splits.get(look_up.rows)) is None:
            return None
        by_images = rows.dim == 0 and rows.before == look_up.outer and look_up.images % rows.units == 0
        return SplitPlan([], Split(dim=1, before=1, units=rows.units)) if by_images else None

    def _plan(self, op: tt.TtOp) -> SplitPlan:
        """The first plan that keeps an operand's split or splits a weight. Failing that, the op runs whole."""
        whole = SplitPlan([None] * len(op.operands))
        if _uploads_input(op) and shape_of(op.result)[:1] == (self._batch,):
            return whole._replace(result=self._split_along(shape_of(op.result), 0))
        if plan := self._look_up_plan(op):
            return plan
        given = [(position, split) for position, x in enumerate(op.operands) if (split := self.splits.get(x))]
        plans = (op.plan_split(position, split, self._chips) for position, split in (*given, *self._weight_split(op)))
        return next(filter(None, plans), whole)

    def _visit_regions(self, op: control.ControlOp) -> None:
        """Split a carry if its initial value or its yielded one is split. Sequences and their rows stay whole."""
        channels = list(op.channels())

        def spread_to_receivers() -> bool:
            """Split each channel that has a split feed. Returns whether that changed anything."""
            changed = False
            for feeds, receivers in channels:
                fed = (self.splits.get(user.operands[index]) for user, index in feeds)
                split = next(filter(None, fed), None)
                if split and not self.splits.get(receivers[0]):
                    self.splits.update(dict.fromkeys(receivers, split))
                    changed = True
            return changed

        spread_to_receivers()
        while True:
            for block in op.blocks:
                self._visit_block(block)
            if not spread_to_receivers() or isinstance(op, control.CondOp):
                break
        for feeds, receivers in channels:
            for user, index in feeds:
                self.plans[user].operands[index] = self.splits.get(receivers[0])

    def _visit_block(self, block: Block) -> None:
        for op in block.ops:
            self.plans[op] = SplitPlan([None] * len(op.operands))
            if isinstance(op, control.ControlOp):
                self._visit_regions(op)
            elif isinstance(op, tt.TtOp) and op.results:
                plan = self.plans[op] = self._plan(op)
                is_gathered = op.gathers_columns and any(plan.operands[op.splittable_weight :])
                self.splits.update(dict.fromkeys(op.results, None if is_gathered else plan.result))
            elif not isinstance(op, control.YieldOp):
                self.plans[op] = SplitPlan(list(map(self._boundary_split, op.operands)))
                self.splits.update((x, self._boundary_split(x)) for x in op.results)
