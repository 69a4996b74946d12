"""What a model's modules hold. A trace bakes much of it in, so it is valid only while that stays the same."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import is_
from typing import Any

import torch

from ttc.capture.private import FORWARD_HOOKS, MODULE_TABLES, pytree

# What every module has, and no forward pass reads.
_UNREAD = vars(torch.nn.Module()).keys() - {*MODULE_TABLES, *FORWARD_HOOKS}
_PLAIN = (bool, int, float, complex, str, bytes, slice, torch.dtype, torch.device, type(None))
_MOST_WATCHED = 256  # Of a longer container, such as a vocabulary, each call looks only at the length.


def _referents(model: object) -> Iterable[object]:
    """The objects that a callable is bound to, or names."""
    if isinstance(model, partial):
        return [*_referents(model.func), *model.args, *model.keywords.values()]
    if inspect.ismethod(model):
        return [model.__self__]
    if inspect.isfunction(model):
        with suppress(TypeError, ValueError):  # It wraps a builtin, or names a variable that has no value yet.
            names = inspect.getclosurevars(inspect.unwrap(model))
            return [*names.nonlocals.values(), *names.globals.values()]
    return [model]


def roots_of(model: Callable[..., Any]) -> list[torch.nn.Module]:
    """A module itself, or the modules that a function names now."""
    return [x for x in pytree.tree_leaves(list(_referents(model))) if isinstance(x, torch.nn.Module)]


def _own(module: torch.nn.Module) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name not in _UNREAD}


def fields_of(value: object) -> dict[str, Any] | None:
    """The attributes of an object that a module holds, such as a config, if it is only data."""
    is_data = not (callable(value) or inspect.ismodule(value) or isinstance(value, torch.Tensor))
    return getattr(value, "__dict__", None) if is_data else None


def describe(value: object, identify: Callable[[Any], object]) -> object:
    """A value in a form to compare. `identify` gives what stands for a tensor or another object in it."""

    def describe_leaf(leaf: object) -> object:
        if isinstance(leaf, set):
            return frozenset(leaf)
        return repr(leaf) if isinstance(leaf, _PLAIN) else identify(leaf)

    leaves, nesting = pytree.tree_flatten(value)
    return nesting, list(map(describe_leaf, leaves))


def attributes_of(modules: Iterable[torch.nn.Module]) -> list[dict[str, Any]]:
    """All that each module's forward pass could read of it, by name."""
    found = []
    for module in modules:
        own = _own(module)
        tables = [own.pop(table) for table in MODULE_TABLES]
        children = [name for name, _ in module.named_children()]  # A `Sequential` runs them in this order.
        own["__class__"] = id(type(module)), module.training, children
        found.append(own | {name: value for table in tables for name, value in table.items()})
    return found


class Holdings:
    """The objects that some modules' attributes name now, and those in their lists, sets and dictionaries.

    With `in_fields`, also those in the attributes of the other objects that they name.
    """

    def __init__(self, modules: Iterable[torch.nn.Module], *, in_fields: bool = False) -> None:
        self._saved: dict[int, tuple[Any, Any]] = {}  # Each container and a copy, by its id.
        self._views: list[Any] = []  # Live views of what `is_untouched` compares.
        self._sized: list[Any] = []
        for module in modules:
            for name, value in _own(module).items():
                self._add(value, in_fields=in_fields, has_fixed_keys=name in MODULE_TABLES)
            self._save(vars(module), has_fixed_keys=True)
        self._lengths, self._values = list(map(len, self._sized)), list(chain.from_iterable(self._views))

    def _save(self, container: Any, *, has_fixed_keys: bool) -> None:
        self._saved[id(container)] = container, (dict if isinstance(container, dict) else list)(container)
        self._sized.append(container)
        if not 0 < len(container) <= _MOST_WATCHED:
            return
        if isinstance(container, dict):
            self._views.append(container.values())
        if not has_fixed_keys:
            self._views.append(container)

    def _add(self, value: object, *, in_fields: bool, has_fixed_keys: bool = False) -> None:
        if id(value) in self._saved:
            return
        if isinstance(value, dict | list | set):
            self._save(value, has_fixed_keys=has_fixed_keys)
        if isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                self._add(item, in_fields=in_fields)
        elif in_fields and (fields := fields_of(value)):
            self._add(fields, in_fields=False)

    def is_untouched(self) -> bool:
        """This runs on each call, and `map` keeps it in C."""
        same_lengths = self._lengths == list(map(len, self._sized))
        return same_lengths and all(map(is_, chain.from_iterable(self._views), self._values))

    def restore(self) -> None:
        for container, copy in self._saved.values():
            now, then = (x.values() if isinstance(x, dict) else x for x in (container, copy))
            if list(map(id, now)) != list(map(id, then)):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(copy)
