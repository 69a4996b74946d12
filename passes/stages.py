"""What the pipeline is made of: stages with contracts, and groups of passes that run to a fixpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.module import ops_in
from ttc.dialects.text import describe, verify
from ttc.errors import TtcError
from ttc.passes.contracts import Contract, only_declared_attributes

MOST_ROUNDS = 100  # More than this means that two passes undo each other.


@dataclass(frozen=True)
class Settings:
    """The options that decide which passes and checks run."""

    target: str | None = None
    precision: str = "keep"
    opt_level: int = 2
    trace: bool = False
    check_stages: bool = False
    fast_math: bool = False

    @property
    def has_block_floats(self) -> bool:
        return self.precision in ("bfloat8", "bfloat4")


class Fixpoint:
    """Passes that make work for each other, and take turns until none changes the module.

    Each of them must leave nothing for itself to do, and must not change an op in place.
    """

    def __init__(self, *passes: ModulePass) -> None:
        self.passes = passes

    def turns(self, module: ModuleOp) -> Iterator[ModulePass]:
        """The passes to run. The caller applies each one to `module` before it asks for the next."""
        ops, finished = ops_in(module), 0
        for step in islice(cycle(self.passes), MOST_ROUNDS * len(self.passes)):
            yield step
            before, ops = ops, ops_in(module)
            finished = finished + 1 if ops == before else 1
            if finished == len(self.passes):
                return
        names = ", ".join(step.name for step in self.passes)
        raise TtcError(f"the passes {names} reach no fixpoint. This is a fault in ttc; please report it.")


Step = ModulePass | Fixpoint


@dataclass(frozen=True)
class Stage:
    name: str
    steps: Callable[[Settings], Iterable[Step]]
    contracts: Sequence[Contract]  # What holds after it, besides that the module verifies.

    def check(self, module: ModuleOp, culprit: str) -> None:
        """Raise an error that blames `culprit`, if the module breaks the stage's contracts."""
        target = tt.target_of(module)
        try:
            verify(module)
            for op in module.walk():
                for contract in (only_declared_attributes, *self.contracts):
                    if reason := contract(op, target):
                        raise TtcError(f"{describe(op)}: {reason}")
        except TtcError as error:
            raise TtcError(f"{error}. This breaks the contract of the stage '{self.name}', after {culprit}") from None
