"""Runs rewrite rules on xDSL's pattern walker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, PatternRewriteWalker, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ttc.dialects import tt
from ttc.dialects.call import CallOp, producer
from ttc.dialects.text import TtcContext, describe
from ttc.errors import TtcError
from ttc.passes.rewrite.builder import Builder

Op = TypeVar("Op", bound=Operation)

# A rule gives the values that replace its op's results, or None if it does not apply.
Replacement = SSAValue | Sequence[SSAValue | None] | None
Rule = Callable[[Builder, Any], Replacement]
PatternsOf = Callable[[type[Operation]], Sequence[RewritePattern]]

REWRITES_PER_OP = 100  # More than this means that two rules undo each other.


class ListeningContext(TtcContext):
    """A context whose listener hears of each rewrite that a rule or a pattern makes."""

    def __init__(self, listener: PatternRewriterListener) -> None:
        super().__init__()
        self.listener = listener


def private_producer(value: Any, kind: type[Op], user: Operation) -> Op | None:
    """The op of class `kind` that gives `value`, if it can be merged into `user`.

    It must have no other user, and be in the same block, so that merging takes no work into a loop.
    """
    op = producer(value, kind)
    if op is None or op.parent is not user.parent:
        return None
    return op if all(use.operation is user for use in value.uses) else None


@cache
def canonicalization_patterns(kind: type[Operation]) -> list[RewritePattern]:
    traits = kind.get_traits_of_type(HasCanonicalizationPatternsTrait)  # type: ignore[type-abstract]
    return [pattern for trait in traits for pattern in trait.get_patterns(kind)]


@cache
def folds(kind: type[Operation]) -> list[RewritePattern]:
    return [pattern for pattern in canonicalization_patterns(kind) if isinstance(pattern, tt.Fold)]


class Rules:
    """A set of rules, looked up by the class of the op. It starts with the rules of the sets that it is given."""

    def __init__(self, *included: Rules) -> None:
        self._rules: list[tuple[tuple[type[Operation], ...], Rule]] = [x for rules in included for x in rules._rules]
        self._by_class: dict[type[Operation], list[Rule]] = {}

    def on(self, *kinds: type[Operation]) -> Callable[[Rule], Rule]:
        """Register the decorated rule for ops of these classes. Rules are tried in the order of registration."""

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
class _Driver(RewritePattern):
    """Erases an op if it is dead, and else tries the op's own patterns and then the rule."""

    rule: Rule
    patterns_of: PatternsOf
    target: tt.Target
    budget: int

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not any(result.first_use for result in op.results) and is_trivially_dead(op):
            rewriter.erase(op)
            return
        try:
            self._rewrite(op, rewriter)
        except TtcError:
            raise
        except Exception as error:
            raise TtcError(f"{describe(op)}: cannot be compiled with these arguments: {error}") from error
        if rewriter.has_done_action:
            self.budget -= 1
            if self.budget < 0:
                raise TtcError(f"{describe(op)}: rewriting does not end. This is a fault in ttc; please report it.")

    def _rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        for pattern in self.patterns_of(type(op)):
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                return
        if not isinstance(op, CallOp):
            return
        b = Builder(op, self.target)
        if (replacement := self.rule(b, op)) is None:
            b.discard()
        else:
            rewriter.replace(op, b.ops, [replacement] if isinstance(replacement, SSAValue) else replacement)


def rewrite(
    ctx: Context, module: ModuleOp, rule: Rule, *, patterns_of: PatternsOf = lambda _: (), repeat: bool = True
) -> None:
    """Apply `rule` to each op in order, erasing the dead ones. With `repeat`, go on until nothing changes."""
    budget = REWRITES_PER_OP * sum(1 for _ in module.walk())
    driver = _Driver(rule, patterns_of, tt.target_of(module), budget)
    listener = ctx.listener if isinstance(ctx, ListeningContext) else PatternRewriterListener()
    try:
        PatternRewriteWalker(driver, apply_recursively=repeat, listener=listener).rewrite_module(module)
    except TtcError as error:
        error.__notes__ = []  # xDSL attaches the whole module.
        raise


@dataclass(frozen=True)
class RulePass(ModulePass):
    """A pass that applies its rules, and the ops' own folds, until none matches."""

    rules: ClassVar[Rules]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, self.rules, patterns_of=folds)
