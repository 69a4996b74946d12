"""Runs rewrite rules on xDSL's pattern walker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ttc.dialects import tt
from ttc.dialects.call import CallOp, producer
from ttc.dialects.text import describe
from ttc.errors import TtcError
from ttc.passes.rewrite.builder import Builder

Op = TypeVar("Op", bound=Operation)

# A rule gives the values that replace its op's results, or None if it does not apply.
Replacement = SSAValue | Sequence[SSAValue | None] | None
Rule = Callable[[Builder, Any], Replacement]

REWRITES_PER_OP = 100  # More than this means that two rules undo each other.


def private_producer(value: Any, kind: type[Op], user: Operation) -> Op | None:
    """The same, if only `user` needs the value, and merging the two takes no work into a loop."""
    op = producer(value, kind)
    return op if op and op.parent is user.parent and all(use.operation is user for use in value.uses) else None


class Rules:
    """A set of rules, looked up by the class of the op."""

    def __init__(self) -> None:
        self._rules: list[tuple[tuple[type[Operation], ...], Rule]] = []
        self._by_class: dict[type[Operation], list[Rule]] = {}

    def on(self, *kinds: type[Operation]) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._rules.append((kinds, rule))
            return rule

        return register

    def __call__(self, b: Builder, op: Operation) -> Replacement:
        if type(op) not in self._by_class:
            self._by_class[type(op)] = [rule for kinds, rule in self._rules if isinstance(op, kinds)]
        for rule in self._by_class[type(op)]:
            if (replacement := rule(b, op)) is not None:
                return replacement
            b.discard()
        return None


@dataclass
class _Pattern(RewritePattern):
    rule: Rule
    target: tt.Target
    budget: int

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not isinstance(op, CallOp):
            return
        if is_trivially_dead(op):
            rewriter.erase(op)
            return
        b = Builder(op, self.target)
        try:
            replacement = self.rule(b, op)
        except TtcError:
            raise
        except Exception as error:
            raise TtcError(f"{describe(op)}: cannot be compiled with these arguments: {error}") from error
        if replacement is None:
            b.discard()
            return
        self.budget -= 1
        if self.budget < 0:
            raise TtcError(f"{describe(op)}: rewriting does not end. This is a fault in ttc; please report it.")
        rewriter.replace(op, b.ops, [replacement] if isinstance(replacement, SSAValue) else replacement)


def rewrite(module: ModuleOp, rule: Rule, *, repeat: bool = True) -> None:
    """Apply `rule` to each op in order, erasing the dead ones. With `repeat`, go on until nothing changes."""
    pattern = _Pattern(rule, tt.target_of(module), REWRITES_PER_OP * sum(1 for _ in module.walk()))
    try:
        PatternRewriteWalker(pattern, apply_recursively=repeat).rewrite_module(module)
    except TtcError as error:
        error.__notes__ = []  # xDSL attaches the whole module.
        raise


@dataclass(frozen=True)
class RulePass(ModulePass):
    """A pass that applies its rules until none matches."""

    rules: ClassVar[Rules]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, self.rules)
