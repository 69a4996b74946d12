"""What a model's modules hold. A trace bakes much of it in, so it is valid only while that stays the same."""

from __future__ import annotations

import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import is_
from typing import Any

import torch

from ttc.capture.origins import is_users_file
from ttc.capture.private import FORWARD_HOOKS, MODULE_TABLES, pytree

# What every module has, and no forward pass reads.
_UNREAD = vars(torch.nn.Module()).keys() - {*MODULE_TABLES, *FORWARD_HOOKS}
_PLAIN = (bool, int, float, complex, str, bytes, slice, torch.dtype, torch.device, type(None))
_CONTAINERS = (dict, list, tuple, set, deque)
_MACHINERY = {*sys.stdlib_module_names, "torch", "ttc", "ttnn", "numpy"} - {"argparse", "collections", "types"}
_MOST_WATCHED = 256  # Of a longer container, such as a vocabulary, each call looks only at the length.


def _own(module: torch.nn.Module) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name not in _UNREAD}


def _slots(value: object) -> dict[str, Any]:
    names = (name for kind in type(value).__mro__ for name, x in vars(kind).items() if inspect.ismemberdescriptor(x))
    return {name: getattr(value, name) for name in names if name != "__dict__" and hasattr(value, name)}


def _is_helper(value: object) -> bool:
    """Whether it is an object that a model may keep data in, such as a config, and no machinery such as a logger."""
    is_foreign = type(value).__module__.partition(".")[0] in _MACHINERY
    return not (is_foreign or isinstance(value, type | torch.nn.Module | torch.Tensor) or inspect.ismodule(value))


def fields_of(value: object) -> dict[str, Any]:
    return getattr(value, "__dict__", {}) | _slots(value) if _is_helper(value) else {}


def _named_by(function: Any) -> list[object]:
    named = [function.__defaults__, function.__kwdefaults__, getattr(function, "__wrapped__", None)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            named.append(cell.cell_contents)
    codes = [function.__code__] if is_users_file(function.__code__.co_filename) else []
    for code in codes:  # It grows by those of nested functions.
        codes += filter(inspect.iscode, code.co_consts)
        named += map(function.__globals__.get, code.co_names)
    return named


def _parts(value: object) -> Iterable[object]:
    """What a value holds, is bound to or names."""
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__self__, value.__func__
    if inspect.isfunction(value):
        return _named_by(value)
    if isinstance(value, _CONTAINERS):
        return list(value.values() if isinstance(value, dict) else value)
    return fields_of(value).values()


def _modules_among(values: Iterable[object], *, look_inside: bool) -> list[torch.nn.Module]:
    seen: dict[int, object] = {}
    queue = list(values)
    for value in queue:  # It grows.
        if id(value) in seen or isinstance(value, _PLAIN):
            continue
        seen[id(value)] = value
        if not isinstance(value, torch.nn.Module):
            queue += _parts(value)
        elif look_inside:
            queue += _own(value).values()
    return [value for value in seen.values() if isinstance(value, torch.nn.Module)]


def roots_of(model: Callable[..., Any]) -> list[torch.nn.Module]:
    """A module itself, or the modules that another callable can reach now."""
    return _modules_among([model], look_inside=False)


def modules_of(roots: Iterable[torch.nn.Module]) -> list[torch.nn.Module]:
    """These and their submodules, also those that are not registered, as in a plain list."""
    return _modules_among(roots, look_inside=True)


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

    With `in_fields`, also those in the fields of the other objects that they reach.
    """

    def __init__(self, modules: Iterable[torch.nn.Module], *, in_fields: bool = False) -> None:
        self._saved: dict[int, tuple[Any, Any]] = {}  # Each container and a copy, by its id.
        self._views: list[Any] = []  # Live views of what `is_untouched` compares.
        self._sized: list[Any] = []
        self._empty: list[Any] = []  # Most are: each module has a dozen tables of hooks.
        self._slots: dict[int, tuple[object, dict[str, Any]]] = {}
        self._modules = list(modules)
        self._types = list(map(type, self._modules))
        for module in self._modules:
            for name, value in _own(module).items():
                self._add(value, in_fields=in_fields, has_fixed_keys=name in MODULE_TABLES)
            self._save(vars(module), has_fixed_keys=True)
        self._lengths, self._values = list(map(len, self._sized)), list(chain.from_iterable(self._views))

    def _save(self, container: Any, *, has_fixed_keys: bool) -> None:
        self._saved[id(container)] = container, (dict if isinstance(container, dict) else list)(container)
        (self._sized if container else self._empty).append(container)
        if not 0 < len(container) <= _MOST_WATCHED:
            return
        if isinstance(container, dict):
            self._views.append(container.values())
        if not has_fixed_keys:
            self._views.append(container)

    def _add(self, value: object, *, in_fields: bool, has_fixed_keys: bool = False) -> None:
        if id(value) in self._saved or id(value) in self._slots:
            return
        if isinstance(value, dict | list | set | deque):
            self._save(value, has_fixed_keys=has_fixed_keys)
        if isinstance(value, dict | list | tuple | deque):
            for item in value.values() if isinstance(value, dict) else value:
                self._add(item, in_fields=in_fields)
        elif in_fields and _is_helper(value):
            self._slots[id(value)] = value, (slots := _slots(value))
            self._add((getattr(value, "__dict__", None), *slots.values()), in_fields=True)

    def is_untouched(self) -> bool:
        """This runs on each call, and `map` keeps it in C."""
        same_lengths = not any(self._empty) and self._lengths == list(map(len, self._sized))
        same_types = self._types == list(map(type, self._modules))
        return same_lengths and same_types and all(map(is_, chain.from_iterable(self._views), self._values))

    def restore(self) -> None:
        for container, copy in self._saved.values():
            now, then = (x.values() if isinstance(x, dict) else x for x in (container, copy))
            if list(map(id, now)) != list(map(id, then)):
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(copy)
        for owner, slots in self._slots.values():
            for name, value in slots.items():
                object.__setattr__(owner, name, value)
