"""What the legalisers share: convert the operands that break a rule, and convert the results back."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.literal import map_leaves
from ttc.dialects.text import describe
from ttc.errors import TtcError
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import rewrite


class _Faults(NamedTuple):
    """What one legaliser finds wrong with an op."""

    obstacle: str | None
    broken_rule: str | None  # The first that an operand breaks.


@dataclass(frozen=True)
class Legalizer(ModulePass):
    """A pass that enforces one kind of requirement, of those that ops declare with `tt.Operand`."""

    goes_by_types: ClassVar[bool] = True  # `unmet` looks at no other op, so it holds alike for all ops of one form.

    @abstractmethod
    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        """The requirement that `value` does not meet, as in "must be in tile layout", or None."""

    @abstractmethod
    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        """`value` as the op needs it. Called for each operand of an op that breaks a rule."""

    def restore(self, b: Builder, op: tt.TtOp, result: SSAValue, spec: tt.Spec) -> SSAValue:
        """Convert a result of the legalised `op` back to `spec`, which its users expect."""
        return result

    def obstacle(self, op: tt.TtOp, target: tt.Target) -> str | None:
        """The reason why no conversion can make `op` legal, or None if one can."""
        return None

    def broken_rule(self, op: tt.TtOp, target: tt.Target) -> str | None:
        return self._faults(op, target).broken_rule

    def _faults(self, op: tt.TtOp, target: tt.Target) -> _Faults:
        return op.ask_once(_find_faults, self, target) if self.goes_by_types else _find_faults(op, self, target)

    def legalize(self, b: Builder, op: Operation) -> Sequence[SSAValue] | None:
        if not isinstance(op, tt.TtOp):
            return None
        obstacle, broken_rule = self._faults(op, b.target)
        if obstacle:
            raise TtcError(f"{describe(op)}: {obstacle}")
        if not broken_rule:
            return None

        declared = {needs.name: needs for needs, _ in op.tensors()}

        @cache  # A list can hold one tensor several times.
        def convert(name: str, leaf: Any) -> Any:
            return self.convert(b, op, declared[name], leaf) if tt.is_ttnn(leaf) else leaf

        converted = {name: map_leaves(partial(convert, name), op.argument(name)) for name in declared}
        legal = b.copy(op, **converted)
        return [
            new if new.type == old.type else self.restore(b, legal, new, tt.spec_of(old))
            for new, old in zip(legal.results, op.results, strict=True)
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, self.legalize)


def _find_faults(op: tt.TtOp, legalizer: Legalizer, target: tt.Target) -> _Faults:
    obstacle = legalizer.obstacle(op, target)
    for needs, value in op.tensors():
        if rule := legalizer.unmet(op, needs, value, target):
            return _Faults(obstacle, f"'{needs.name}' {rule}")
    return _Faults(obstacle, None)
