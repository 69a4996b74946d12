"""Gives a graph's symbolic sizes the values that they have in one call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

_SYMBOLIC = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class DataDependent(Exception):
    """The inputs' shapes do not decide this value."""


def is_symbolic(value: Any) -> bool:
    return type(value) in _SYMBOLIC


def python_type(number: Any) -> type:
    return _SYMBOLIC.get(type(number), type(number))


def _numbers(value: Any) -> tuple[Any, ...]:
    """The numbers of an argument that can be symbolic."""
    if isinstance(value, torch.Tensor):
        return *value.shape, *value.stride(), value.storage_offset()
    return (value,)


class Symbols:
    """Where each symbol can be read among a graph's arguments."""

    def __init__(self, examples: Sequence[Any]) -> None:
        self._places: dict[Any, tuple[int, int]] = {}
        self.sources: dict[Any, str] = {}  # Dynamo's expression for each, such as `L['x'].size()[1]`.
        for index, example in enumerate(examples):
            for position, number in enumerate(_numbers(example)):
                if is_symbolic(number) and number.node.expr.is_Symbol:
                    self._places.setdefault(number.node.expr, (index, position))
                    if sources := number.node.shape_env.var_to_sources.get(number.node.expr):
                        self.sources[number.node.expr] = sources[0].name

    def read(self, args: Sequence[Any]) -> Sizes:
        places = self._places.items()
        return Sizes(tuple((symbol, _numbers(args[index])[position]) for symbol, (index, position) in places))


@dataclass(frozen=True)
class Sizes:
    """The value of each symbol in one call. Called on a symbolic number, it gives the plain one."""

    bindings: tuple[tuple[Any, int], ...] = ()

    def __call__(self, number: Any) -> Any:
        if not is_symbolic(number):
            return number
        value = number.node.expr.subs(self.bindings)
        if value.free_symbols:
            raise DataDependent
        return _SYMBOLIC[type(number)](value)

    def each(self, numbers: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(map(self, numbers))
