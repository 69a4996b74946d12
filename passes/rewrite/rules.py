"""Runs rewrite rules and xDSL's patterns over a module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import HasCanonicalizationPatternsTrait

from ttc.dialects import tt
from ttc.dialects.call import CallOp, producer
from ttc.dialects.effects import is_dead
from ttc.dialects.module import is_training, ops_in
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

    def of(self, kind: type[Operation]) -> list[Rule]:
        if kind not in self._by_class:
            self._by_class[kind] = [rule for kinds, rule in self._rules if issubclass(kind, kinds)]
        return self._by_class[kind]

    def __call__(self, b: Builder, op: Operation) -> Replacement:
        for rule in self.of(type(op)):
            if (replacement := rule(b, op)) is not None:
                return replacement
            b.discard()
        return None


def _may_apply(rule: Rule, kind: type[Operation]) -> bool:
    return issubclass(kind, CallOp) and (not isinstance(rule, Rules) or bool(rule.of(kind)))


class _Driver:
    """Visits the ops in the order of xDSL's pattern walker, which spends more on each than most rules do."""

    def __init__(
        self, module: ModuleOp, rule: Rule, patterns_of: PatternsOf, listener: PatternRewriterListener
    ) -> None:
        self._module, self._target = module, tt.target_of(module)
        self._candidates = cache(lambda kind: (patterns_of(kind), rule if _may_apply(rule, kind) else None))
        self._waiting: dict[Operation, None] = {}  # A stack without repeats.
        self._rewriter = PatternRewriter(InsertPoint.at_end(module.body.block))
        self._rewriter.extend_from_listener(listener)
        self._rewriter.operation_removal_handler.append(self._forget)

    def _revisit_changes(self) -> None:
        """From now on, visit each op again when it or an op beside it changes."""
        self._rewriter.operation_insertion_handler.append(self._push)
        self._rewriter.operation_modification_handler.append(self._push)
        self._rewriter.operation_replacement_handler.append(self._push_users)
        self._rewriter.operation_removal_handler.append(self._push_producers)

    def _push(self, op: Operation) -> None:
        self._waiting[op] = None

    def _push_users(self, op: Operation, _: object) -> None:
        for result in op.results:
            for use in result.uses:
                self._push(use.operation)

    def _push_producers(self, op: Operation) -> None:
        """Those that are left without a user, if `op` goes."""
        for value in op.operands:
            if isinstance(value, OpResult) and value.has_one_use():
                self._push(value.op)

    def _forget(self, op: Operation) -> None:
        for erased in (op, *ops_in(op)):
            self._waiting.pop(erased, None)

    def run(self, *, repeat: bool) -> None:
        if repeat:
            self._revisit_changes()
        ops = ops_in(self._module)
        budget = REWRITES_PER_OP * len(ops)
        while (rewrites := self._sweep(ops, budget)) and repeat:
            ops, budget = ops_in(self._module), budget - rewrites

    def _sweep(self, ops: list[Operation], budget: int) -> int:
        """Visit the ops that may change, and give the number of rewrites, which must be within `budget`."""
        of_interest = {kind for kind in set(map(type, ops)) if any(self._candidates(kind))}
        self._waiting = {op: None for op in reversed(ops) if type(op) in of_interest or is_dead(op)}
        rewrites = 0
        while self._waiting:
            op, _ = self._waiting.popitem()
            try:
                rewrites += self._visit(op)
            except TtcError:
                raise
            except Exception as error:
                raise TtcError(f"{describe(op)}: cannot be compiled with these arguments: {error}") from error
            if rewrites > budget:
                raise TtcError(f"{describe(op)}: rewriting does not end. This is a fault in ttc; please report it.")
        return rewrites

    def _visit(self, op: Operation) -> bool:
        """Erase the op if it is dead, and else try its own patterns and then the rule. Gives whether one applied."""
        rewriter = self._rewriter
        if is_dead(op):
            rewriter.erase(op)
            return True
        patterns, rule = self._candidates(type(op))
        if patterns:
            rewriter.has_done_action, rewriter.name_hint = False, None
            rewriter.current_operation, rewriter.insertion_point = op, InsertPoint.before(op)
            for pattern in patterns:
                pattern.match_and_rewrite(op, rewriter)
                if rewriter.has_done_action:
                    return True
        if rule is None:
            return False
        b = Builder(op, self._target)
        if (replacement := rule(b, op)) is None:
            b.discard()
            return False
        rewriter.replace(op, b.ops, [replacement] if isinstance(replacement, SSAValue) else replacement)
        return True


def rewrite(
    ctx: Context, module: ModuleOp, rule: Rule, *, patterns_of: PatternsOf = lambda _: (), repeat: bool = True
) -> None:
    """Apply `rule` to each op in order, erasing the dead ones. With `repeat`, go on until nothing changes."""
    listener = ctx.listener if isinstance(ctx, ListeningContext) else PatternRewriterListener()
    _Driver(module, rule, patterns_of, listener).run(repeat=repeat)


@dataclass(frozen=True)
class RulePass(ModulePass):
    """A pass that applies its rules, and the ops' own folds, until none matches."""

    rules: ClassVar[Rules]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, self.rules, patterns_of=folds)


class TrainingPass(RulePass):
    """A `RulePass` that leaves alone all but a backward graph and the forward graph of one."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if is_training(op):
            super().apply(ctx, op)
