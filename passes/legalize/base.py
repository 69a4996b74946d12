"""What the legalisers share: convert the operands that break a rule, and convert the results back."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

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


@dataclass(frozen=True)
class Legalizer(ModulePass):
    @abstractmethod
    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        """What `value` must be and is not, as in "must be in tile layout"."""

    @abstractmethod
    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        """`value` as the op needs it. Called for each operand of an op that breaks a rule."""

    def restore(self, b: Builder, op: tt.TtOp, result: SSAValue, spec: tt.Spec) -> SSAValue:
        """The result of the legal `op`, as its users expect it."""
        return result

    def obstacle(self, op: tt.TtOp, target: tt.Target) -> str | None:
        """Why no conversion can help, if so."""
        return None

    def broken_rule(self, op: tt.TtOp, target: tt.Target) -> str | None:
        for needs, value in op.tensors():
            if rule := self.unmet(op, needs, value, target):
                return f"'{needs.name}' {rule}"
        return None

    def legalize(self, b: Builder, op: Operation) -> Sequence[SSAValue] | None:
        if not isinstance(op, tt.TtOp):
            return None
        if reason := self.obstacle(op, b.target):
            raise TtcError(f"{describe(op)}: {reason}")
        if not self.broken_rule(op, b.target):
            return None

        def convert(needs: tt.Operand, leaf: Any) -> Any:
            return self.convert(b, op, needs, leaf) if tt.is_ttnn(leaf) else leaf

        changes = {needs.name: needs for needs, _ in op.tensors()}
        legal = b.copy(op, **{name: map_leaves(partial(convert, changes[name]), op.argument(name)) for name in changes})
        return [
            new if new.type == old.type else self.restore(b, legal, new, tt.spec_of(old))
            for new, old in zip(legal.results, op.results, strict=True)
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, self.legalize)
