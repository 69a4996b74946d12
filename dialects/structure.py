"""A key under which equal pieces of IR can be looked up."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from xdsl.ir import Operation, SSAValue


def structure(ops: Iterable[Operation]) -> Hashable:
    """A key that is equal for two lists of ops that differ only in which values they take from outside."""
    numbers: dict[SSAValue, int] = {}

    def describe(op: Operation) -> Hashable:
        arguments = (argument for region in op.regions for argument in region.block.args)
        values = tuple(numbers.setdefault(x, len(numbers)) for x in (*op.operands, *op.results, *arguments))
        return op.name, *op.properties.items(), values, op.result_types

    return tuple(map(describe, ops))
