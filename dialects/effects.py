"""What an op does besides giving its results, in the terms of xDSL's `MemoryEffect` trait.

An op lists its effects, and None means that they are unknown. xDSL's `is_side_effect_free`, `is_trivially_dead` and
CSE read that list.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.traits import EffectInstance, MemoryEffectKind, Resource, get_effects
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

Effects = Set[EffectInstance] | None


@dataclass(frozen=True)
class _Resource(Resource):
    label: str

    def name(self) -> str:
        return self.label


NO_EFFECTS = frozenset[EffectInstance]()
# The effects of an op whose purpose is to raise an error, and of one that draws random numbers.
CHECKS = frozenset({EffectInstance(MemoryEffectKind.WRITE, resource=_Resource("error"))})
DRAWS = frozenset({EffectInstance(MemoryEffectKind.WRITE, resource=_Resource("random number generator"))})


def fresh_results(op: Operation) -> Effects:
    """The effects of an op that may be erased if it is unused, but neither moved nor merged with an equal one."""
    return {EffectInstance(MemoryEffectKind.ALLOC, result) for result in op.results}


def is_dead(op: Operation) -> bool:
    """xDSL's `is_trivially_dead`, with a quick answer for the many ops that are used."""
    for result in op.results:
        if result.first_use is not None:
            return False
    return bool(would_be_trivially_dead(op))


def is_check(op: Operation) -> bool:
    """Whether the op does nothing but stop the program for some values of its operands."""
    return get_effects(op) == CHECKS


def is_idempotent(op: Operation) -> bool:
    """Whether running the op once is as good as running it again and again on the same operands."""
    return get_effects(op) in (NO_EFFECTS, CHECKS)
