"""Keeps what is made of each weight on the device, until the weight changes or nothing needs it any more.

Programs share it: those for a model's different shapes, and any other that prepares the same weight alike.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ttc import progress
from ttc.capture.private import version_counter
from ttc.emit import Recipe
from ttc.runtime import watch
from ttc.runtime.lock import exclusive

_VALUE = attrgetter("value")
_UPLOADING = "converting and uploading weights"

Prepare = Callable[[Sequence[Recipe], Mapping[str, torch.Tensor]], Sequence[Any]]


class _Resident:
    """One result of a program's `prepare`, such as an uploaded weight."""

    # Unset until it is made, and again once a weight that it was made of has changed. A warm call then meets an
    # AttributeError, and so needs no test of each value.
    value: Any

    def drop(self) -> None:
        with suppress(AttributeError):
            del self.value


class _CountedWeights(dict[str, torch.Tensor]):
    """Weights by name. A program reads each when its turn comes, so the reads tell how far the upload is."""

    def __init__(self, weights: Mapping[str, torch.Tensor]) -> None:
        super().__init__(weights)
        self._unread = {name: weight.numel() * weight.element_size() for name, weight in weights.items()}
        self._done, self._total = 0, sum(self._unread.values())

    def __getitem__(self, name: str) -> torch.Tensor:
        if name in self._unread:
            progress.rename_stage(f"{_UPLOADING}, {self._done / 1e6:,.0f} of {self._total / 1e6:,.0f} MB")
            self._done += self._unread.pop(name)
        return super().__getitem__(name)


@dataclass(eq=False)
class _Version:
    """A weight as it was at one time, and what was made of it."""

    weight: weakref.ref[torch.Tensor]
    count: int
    checksum: tuple[int, ...]
    residents: weakref.WeakSet[_Resident] = field(default_factory=weakref.WeakSet)


@dataclass
class _Instance:
    """What one program has made of one model instance's weights."""

    watch: watch.Watch
    versions: list[_Version]
    residents: list[_Resident]


_versions: weakref.WeakValueDictionary[int, _Version] = weakref.WeakValueDictionary()  # By the weight's id.
_residents: weakref.WeakValueDictionary[tuple[Hashable, ...], _Resident] = weakref.WeakValueDictionary()


def _retire(key: int) -> None:
    """Drop all that was made of the weight with this id."""
    if version := _versions.pop(key, None):
        for resident in version.residents:
            resident.drop()


def _version_of(weight: torch.Tensor) -> _Version:
    """The weight's current version, which is a new one if the weight has changed."""
    key, count, sums = id(weight), version_counter(weight), watch.checksum(weight)
    version = _versions.get(key)
    if version is None or (version.count, version.checksum) != (count, sums):
        _retire(key)
        version = _versions[key] = _Version(weakref.ref(weight, lambda _: ResidentWeights.forget(key)), count, sums)
    return version


def resident_values(device: Hashable) -> list[Any]:
    """All that the programs have prepared for a device."""
    return [resident.value for key, resident in _residents.items() if key[0] is device and hasattr(resident, "value")]


@exclusive
def refresh_weights() -> None:
    """Have each program upload its weights again on its next call, after a write that ttc cannot see."""
    for key in list(_versions):
        _retire(key)


def _retire_stepped(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """Retire what an optimizer has stepped. A fused one raises no version counter, and may touch only a few rows."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            _retire(id(parameter))


register_optimizer_step_post_hook(_retire_stepped)


class ResidentWeights:
    """One program's prepared weights. Instances of a module share a graph, so they go by each call's tensors."""

    _all: ClassVar[weakref.WeakSet[ResidentWeights]] = weakref.WeakSet()

    def __init__(self, names: Sequence[str], recipes: Sequence[Recipe], device: Hashable) -> None:
        self._names, self._recipes, self._device = names, recipes, device
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._all.add(self)

    @classmethod
    def drop_all(cls) -> None:
        for cache in cls._all:
            cache._instances.clear()

    @classmethod
    def forget(cls, weight_id: int) -> None:
        """Drop all that refers to a weight, once it has been garbage collected or has moved to the device."""
        _retire(weight_id)
        for cache in list(cls._all):
            for key in [key for key in list(cache._instances) if weight_id in key]:
                cache._instances.pop(key, None)

    def _look_up(self, weights: Sequence[torch.Tensor], prepare: Prepare) -> _Instance:
        """Find the result of each recipe for these weights, and prepare those that no program has made yet."""
        versions = dict(zip(self._names, map(_version_of, weights), strict=True))
        residents = []
        for recipe in self._recipes:
            used = [versions[name] for name in recipe.weights]
            resident = _residents.setdefault((self._device, recipe.steps, *used), _Resident())
            residents.append(resident)
            for version in used:
                version.residents.add(resident)
        pairs = zip(residents, self._recipes, strict=True)
        missing = {resident: recipe for resident, recipe in pairs if not hasattr(resident, "value")}
        if missing:
            needed = {name for recipe in missing.values() for name in recipe.weights}
            named = {name: x.detach() for name, x in zip(self._names, weights, strict=True) if name in needed}
            with progress.stage(_UPLOADING):
                values = prepare(list(missing.values()), _CountedWeights(named))
            for resident, value in zip(missing, values, strict=True):
                resident.value = value
        return _Instance(watch.Watch(weights), list(versions.values()), residents)

    def values(self) -> list[Any]:
        """All that is prepared now, for any instance."""
        residents = (resident for instance in list(self._instances.values()) for resident in instance.residents)
        return [resident.value for resident in residents if hasattr(resident, "value")]

    def get(self, weights: Sequence[torch.Tensor], prepare: Prepare) -> list[Any]:
        """A value for each recipe. `prepare` makes those that are missing."""
        key = tuple(map(id, weights))
        if (instance := self._instances.get(key)) and instance.watch.unchanged(weights):
            with suppress(AttributeError):
                return list(map(_VALUE, instance.residents))
        self._instances[key] = self._look_up(weights, prepare)
        return list(map(_VALUE, self._instances[key].residents))
