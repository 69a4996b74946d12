"""What `tt-plan-memory` and the liveness analysis ask an op about buffers, and where they can lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import Any, ClassVar

from xdsl.ir import SSAValue

from ttc.dialects.tt.declaration import TtnnCall
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import Operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import IN_L1, ON_DEVICE, SHARDED, Memory, Place, spec_of


class MemoryInterface(TtnnCall):
    """By default, an op reads the memories that its operands declare, and writes where `memory_config` says."""

    has_fixed_shards: ClassVar[bool] = False  # It reads and writes the shards that the types state, and no others.
    only_changes_place: ClassVar[bool] = False
    overwrites_what_it_reads: ClassVar[bool] = False  # An operand that it overwrites may be its other operands too.

    @property
    def is_view(self) -> bool:
        """Whether the result surely shares the first operand's buffer, and so takes no memory of its own."""
        return self.may_view

    @property
    def memory_source(self) -> SSAValue | None:
        """The operand that may share its buffer with the result, so that the two must be in the same memory."""
        shares = self.may_view or self.is_view or (self.may_pass_through and self.operands[0].type == self.result.type)
        return self.operands[0] if shares else None

    @property
    def overwritable(self) -> Sequence[SSAValue]:
        """The operands whose buffers results take if the op's argument `in_place` is set, if it has that argument."""
        return ()

    @property
    def overwritten(self) -> Sequence[SSAValue]:
        return self.overwritable if self.overwritable and self.argument("in_place") else ()

    def readable_memories(self, operand: SSAValue) -> set[Memory]:
        """The memories of the device from which the op can read `operand`."""
        declared = (needs.memories for needs, value in self.tensors() if value is operand)
        return set[Memory](ON_DEVICE).intersection(*declared)

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        """The L1 memories that the op can write, best first. `operand_shards` are those of its sharded operands."""
        if not self.takes_memory_config:
            return []
        return [*operand_shards, Memory.L1] if len(operand_shards) == 1 else [Memory.L1]

    def own_places(self, target: Target) -> list[Place]:
        """Further shards that the op can write, in any config and wherever its operands lie."""
        return []

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """An estimate of the buffers that the kernel makes in each core's L1, or zero if there is none."""
        return 0

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place | None:
        """The shards in which an operand must lie, if the op has these arguments."""
        return None

    def reading_place(self, needs: Operand, value: SSAValue, place: Place, arguments: Mapping[str, Any]) -> Place:
        """Where the op reads an operand that lies in `place`. `tt-legalize-memory` moves it there."""
        if needed := self.needed_shards(needs, arguments):
            return needed
        if place.shards:
            return IN_L1 if Memory.L1 in self.readable_memories(value) else Place(needs.memories[0])
        return place if place.memory in needs.memories else Place(needs.memories[0])

    def place_results(self, place: Place) -> None:
        """Set the arguments so that the results lie in `place`. The caller changes their types."""
        if not self.takes_memory_config:
            return
        # Shards that are left to ttnn have no name, so its default has to give those. Name no other default.
        operands = {spec_of(value).memory for _, value in self.tensors()} - {Memory.HOST}
        is_default = not place.shards and (place.memory in SHARDED.values() or operands == {place.memory})
        self.set_literals(memory_config=None if is_default else str(place))
