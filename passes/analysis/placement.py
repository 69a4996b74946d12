"""Which tensors have to lie in one place, and where those can lie."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.control import block_of
from ttc.passes.analysis.liveness import Liveness, users_of


def _places_its_results(op: tt.TtOp, operand: SSAValue) -> bool:
    """Whether the place of the op's results is independent of where `operand` lies.

    It is if the op states that place, or if the results are on the host, as a download's are.
    """
    is_stated = op.has_fixed_shards or op.takes_memory_config or any(x is not operand for x in op.overwritable)
    return op.memory_source is not operand and (is_stated or not any(map(tt.is_ttnn, op.results)))


def takes_stated_shards(value: SSAValue) -> bool:
    """Whether each user can have the value moved out of such shards, and its result's place does not follow from it."""
    return all(
        isinstance(user, tt.TtOp) and user.parent is block_of(value) and _places_its_results(user, value)
        for user in users_of(value)
    )


@dataclass(eq=False)
class Group:
    """A result, with the views that share its buffer. The op that makes the first one chooses their place."""

    values: list[SSAValue] = field(default_factory=list)
    memories: set[tt.Memory] = field(default_factory=lambda: set(tt.ON_DEVICE))  # Those that all its users can read.
    takes_stated_shards: bool = True
    end: int = 0  # The position of the last op that needs it.
    is_fixed: bool = False  # Its op writes only the shards that its type states.

    def can_lie_in(self, place: tt.Place) -> bool:
        if self.is_fixed:
            return True
        return self.takes_stated_shards if place.shards else place == tt.IN_DRAM or place.memory in self.memories

    def place_for(self, chosen: tt.Place) -> tt.Place:
        return tt.spec_of(self.values[0]).place if self.is_fixed else chosen

    def l1_bytes(self, place: tt.Place, target: tt.Target) -> int:
        if place == tt.IN_DRAM:
            return 0
        first, *others = self.values
        copies = (x for x in others if not (isinstance(x.owner, tt.TtOp) and x.owner.is_view))
        return sum(tt.bytes_per_core(tt.spec_of(x).at(place), target) for x in (first, *copies))

    def add(self, value: SSAValue) -> None:
        self.values.append(value)
        for user in users_of(value):
            if isinstance(user, tt.TtOp) and user.parent is block_of(value):
                self.memories &= user.readable_memories(value)
            else:  # Whatever crosses the edge of a region or a function stays in DRAM.
                self.memories = {tt.Memory.DRAM}
        self.takes_stated_shards &= takes_stated_shards(value)


def groups_of(liveness: Liveness) -> dict[SSAValue, Group]:
    """The group of each tensor that can be placed. An argument and its views stay where they are."""
    groups: dict[SSAValue, Group] = {}
    for op in (op for op in liveness.ops if isinstance(op, tt.TtOp)):
        source = op.memory_source
        if source is not None and source not in groups:
            continue
        # An op has one `memory_config` for all its results, but each has a lifetime of its own.
        is_fixed = op.has_fixed_shards
        for value in (x for x in op.results if tt.is_ttnn(x) and (is_fixed or tt.spec_of(x).place == tt.IN_DRAM)):
            groups[value] = Group(is_fixed=is_fixed) if source is None else groups[source]
            groups[value].add(value)
    for group in set(groups.values()):
        group.end = liveness.end(group.values)
    return groups
