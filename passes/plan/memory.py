"""tt-plan-memory: choose each op's config and the place of its results, for the least time within L1.

It goes through the ops in order, and keeps the few best plans so far. Two plans that leave the same tensors in the same
places have the same future, so only the faster is kept, and the work is linear in the graph.

Whatever crosses the edge of a region or a function stays in DRAM. So a program leaves L1 empty, and any number of
them can share a device.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.dialects.module import FORWARD, functions
from ttc.passes.analysis.liveness import Liveness
from ttc.passes.analysis.placement import Group, groups_of, takes_stated_shards
from ttc.passes.plan.choices import Choice, Choices

_KINDS = 4  # Shards cost a move now and pay later. So plans are kept for this many sets of tensors in shards,
_FASTEST = 3  # and for each this many, for their time alone.
_LEANER = 0.7  # A slower one is kept too if it takes less than this share of the L1 that the leanest of those does.
_MOST_IN_L1 = 64  # Tensors. Each step copies the list of them.


class _Held(NamedTuple):
    group: Group
    place: tt.Place
    size: int  # Bytes in each core.


class _Plan(NamedTuple):
    time: float
    in_l1: tuple[_Held, ...]  # The tensors that later ops need.
    choice: Choice | None = None  # For the latest op.
    earlier: _Plan | None = None

    @property
    def chosen_l1_bytes(self) -> int:
        """Without the shards that every plan has."""
        return sum([held.size for held in self.in_l1 if not held.group.is_fixed])


class _Results(NamedTuple):
    """What an op's results add to L1, in one place."""

    size: int
    staying: tuple[_Held, ...]  # Those that later ops need.
    are_fixed: bool


def _most_promising(plans: Iterable[_Plan]) -> list[_Plan]:
    """The fastest, and some that leave more room. The last puts nothing in L1, so that some plan can always go on."""
    ranked = sorted(plans, key=attrgetter("time"))
    by_shards: dict[object, list[_Plan]] = defaultdict(list)
    for plan in ranked:
        by_shards[tuple([held.group for held in plan.in_l1 if held.place != tt.IN_L1])].append(plan)
    kept = [plan for alike in islice(by_shards.values(), _KINDS) for plan in alike[:_FASTEST]]
    least = min(plan.chosen_l1_bytes for plan in kept)
    for plan in ranked:
        if (size := plan.chosen_l1_bytes) < _LEANER * least:
            kept.append(plan)
            least = size
    return kept


class _Planner:
    def __init__(self, module: ModuleOp, liveness: Liveness) -> None:
        self._target, self._liveness = tt.target_of(module), liveness
        self._choices = Choices(self._target, tt.Rejections(module))
        self.groups = groups_of(liveness)

    def _held(self, group: Group, chosen: tt.Place) -> _Held:
        place = group.place_for(chosen)
        return _Held(group, place, group.l1_bytes(place, self._target))

    def _results(self, made: list[Group], place: tt.Place, position: int) -> _Results | None:
        """None if they cannot lie there."""
        if not all(group.can_lie_in(place) for group in made):
            return None
        added = [] if place == tt.IN_DRAM else [self._held(group, place) for group in made]
        staying = tuple(held for held in added if held.group.end > position)
        return _Results(sum(held.size for held in added), staying, all(held.group.is_fixed for held in added))

    def _extended(self, op: tt.TtOp, plans: list[_Plan]) -> Iterable[_Plan]:
        """The fastest way to each set of tensors that L1 can hold after `op`."""
        position = self._liveness.position[op]
        operands = [(self.groups.get(value), tt.spec_of(value).place) for _, value in op.tensors()]
        made = [self.groups[x] for x in op.results if x in self.groups and self.groups[x].values[0] is x]
        by_place: dict[tt.Place, _Results | None] = {}
        fastest: dict[tuple[_Held, ...], _Plan] = {}
        for plan in plans:
            taken = sum([held.size for held in plan.in_l1])
            staying = tuple([held for held in plan.in_l1 if held.group.end > position])
            moved: dict[Group | None, tt.Place] = {held.group: held.place for held in plan.in_l1}
            for choice in self._choices.of(op, tuple([moved.get(group, place) for group, place in operands])):
                if choice.place not in by_place:
                    by_place[choice.place] = self._results(made, choice.place, position)
                if (results := by_place[choice.place]) is None:
                    continue
                is_full = taken + results.size > choice.room
                if is_full and not (results.are_fixed and all(held.group.is_fixed for held in plan.in_l1)):
                    continue
                time, in_l1 = plan.time + choice.time, staying + results.staying
                rival = fastest.get(in_l1)
                if len(in_l1) <= _MOST_IN_L1 and (rival is None or time < rival.time):
                    fastest.pop(in_l1, None)  # Of two that are equally fast, the one that was found first ranks first.
                    fastest[in_l1] = _Plan(time, in_l1, choice, plan)
        return fastest.values()

    def choose(self, ops: list[tt.TtOp]) -> list[Choice]:
        plans = [_Plan(0, ())]
        for op in ops:
            plans = _most_promising(self._extended(op, plans))
        plan, choices = plans[0], []
        while plan.choice and plan.earlier:
            choices.append(plan.choice)
            plan = plan.earlier
        return choices[::-1]


def _apply(op: tt.TtOp, choice: Choice, groups: dict[SSAValue, Group]) -> None:
    if any(tt.is_ttnn(x) and x not in groups and tt.spec_of(x).place != tt.IN_DRAM for x in op.results):
        return  # The IR came with a plan for it.
    op.configure(choice.config)
    if not op.results or op.results[0] not in groups or op.has_fixed_shards:
        return
    op.place_results(choice.place)
    for result in op.results:
        if (spec := tt.spec_of(result)).place != choice.place:
            Rewriter.replace_value_with_new_type(result, tt.TensorType(spec.at(choice.place)))


def _forget_moves(function: FuncOp) -> None:
    """Drop the moves into stated shards and out of them. `tt-legalize-memory` adds those that the plan needs."""
    for move in [op for op in function.walk(reverse=True) if isinstance(op, tt.TtOp) and op.only_changes_place]:
        has_shards = any(tt.spec_of(x).shards for x in (move.operands[0], move.result))
        if has_shards and takes_stated_shards(move.result):
            Rewriter.replace_op(move, (), move.operands)


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Choose each op's kernel config, and where its results lie, for the least estimated time within L1."""

    name = "tt-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (function := functions(op).get(FORWARD)) is None:
            return
        _forget_moves(function)
        liveness = Liveness(function)
        planner = _Planner(op, liveness)
        calls = [call for call in liveness.ops if isinstance(call, tt.TtOp)]
        for call, choice in zip(calls, planner.choose(calls), strict=True):
            _apply(call, choice, planner.groups)
