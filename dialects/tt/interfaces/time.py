"""What the planner and the report ask an op: how long it takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from ttc.dialects.tt.declaration import FIDELITIES, TtnnCall
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.streams import Work, stream_time
from ttc.dialects.tt.types import Spec, is_ttnn, spec_of


class Run(NamedTuple):
    """One way in which an op could run."""

    arguments: Mapping[str, Any]
    operands: tuple[Spec, ...]  # In the order of `tensors()`, each in the place where the op reads it.
    results: tuple[Spec, ...]

    @property
    def tensors(self) -> tuple[Spec, ...]:
        return self.operands + self.results

    @property
    def passes(self) -> int:
        """Those of the matrix unit."""
        return FIDELITIES.index(self.arguments["fidelity"]) + 1


class TimeInterface(TtnnCall):
    """By default, an op passes over its data once, at the slowest rate that was measured for such work."""

    work: ClassVar[Work | None] = "shuffle"  # None if it runs no kernel.

    @property
    def as_planned(self) -> Run:
        operands = tuple(spec_of(value) for _, value in self.tensors())
        return Run(self.arguments, operands, tuple(map(spec_of, filter(is_ttnn, self.results))))

    def time(self, run: Run, target: Target) -> float:
        """An estimate of the kernels' time, in nanoseconds."""
        return stream_time(self.work, run.tensors, target) if self.work else 0
