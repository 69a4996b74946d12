"""Which tensors have to lie in one place, and where those can lie."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.control import block_of
from ttc.passes.analysis.liveness import Liveness


@dataclass(eq=False)
class Group:
    """A result in DRAM, with the views that share its buffer. The op that makes the first one chooses their place."""

    values: list[SSAValue] = field(default_factory=list)
    memories: set[tt.Memory] = field(default_factory=lambda: set(tt.ON_DEVICE))  # Those that all its users can read.
    takes_stated_shards: bool = True  # Whether each user can have it moved out of those, and still choose its result.
    end: int = 0  # The position of the last op that needs it.

    def can_lie_in(self, place: tt.Place) -> bool:
        return self.takes_stated_shards if place.shards else place == tt.IN_DRAM or place.memory in self.memories

    def l1_bytes(self, place: tt.Place, target: tt.Target) -> int:
        if place == tt.IN_DRAM:
            return 0
        first, *others = self.values
        copies = (x for x in others if not (isinstance(x.owner, tt.TtOp) and x.owner.is_view))
        return sum(tt.bytes_per_core(tt.spec_of(x).at(place), target) for x in (first, *copies))

    def add(self, value: SSAValue) -> None:
        self.values.append(value)
        for user in (use.operation for use in value.uses if not isinstance(use.operation, tt.DeallocateOp)):
            if isinstance(user, tt.TtOp) and user.parent is block_of(value):
                self.memories &= user.readable_memories(value)
                self.takes_stated_shards &= user.takes_memory_config and user.memory_source is not value
            else:  # Whatever crosses the edge of a region or a function stays in DRAM.
                self.memories, self.takes_stated_shards = {tt.Memory.DRAM}, False


def groups_of(liveness: Liveness) -> dict[SSAValue, Group]:
    """The group of each tensor that can be placed. An argument and its views stay where they are."""
    groups: dict[SSAValue, Group] = {}
    for op in (op for op in liveness.ops if isinstance(op, tt.TtOp)):
        source = op.memory_source
        if source is not None and source not in groups:
            continue
        # An op has one `memory_config` for all its results, but each has a lifetime of its own.
        for value in (x for x in op.results if tt.is_ttnn(x) and tt.spec_of(x).memory == tt.Memory.DRAM):
            groups[value] = Group() if source is None else groups[source]
            groups[value].add(value)
    for group in set(groups.values()):
        group.end = liveness.end(group.values)
    return groups
