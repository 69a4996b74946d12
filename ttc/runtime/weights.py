"""Keeps each model instance's weights on the device until they change or the model is dropped."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ttc.storage import span

_SAMPLES = 16


def _stamp(weight: torch.Tensor) -> tuple[int, int]:
    """Changes with most in-place updates, and when the storage is replaced."""
    return 0 if weight.is_inference() else weight._version, weight.data_ptr()


def _sample(weight: torch.Tensor) -> torch.Tensor:
    """A live view of the bytes of a few elements, which sees the updates that PyTorch does not count.

    It counts none for an inference tensor. If that is a buffer, it may be a cache that changes a row at a time,
    so every element is watched.
    """
    length = span(weight.shape, weight.stride()) if weight.numel() else 0
    watch_all = weight.is_inference() and not isinstance(weight, torch.nn.Parameter)
    count = length if watch_all else min(length, _SAMPLES)
    spread = weight.detach().as_strided((count, 1), ((length - 1) // max(count - 1, 1) if count else 0, 1))
    return spread.view(torch.uint8)


class _Watch:
    """Notices changes to a list of weights."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self.stamps = list(map(_stamp, weights))
        self.groups: dict[int, list[torch.Tensor]] = {}
        for weight in weights:
            self.groups.setdefault(weight.element_size(), []).append(_sample(weight))
        self.fingerprints = self._fingerprints()

    def _fingerprints(self) -> list[torch.Tensor]:
        return [torch.cat(samples) for samples in self.groups.values()]

    def unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        same_stamps = self.stamps == list(map(_stamp, weights))
        return same_stamps and all(map(torch.equal, self.fingerprints, self._fingerprints()))


@dataclass
class _Entry:
    watch: _Watch
    resident: Any
    references: list[weakref.ref[torch.Tensor]]


class ResidentWeights:
    """Instances of one module share a graph, so entries go by the tensors that arrive with each call."""

    _all: ClassVar[weakref.WeakSet[ResidentWeights]] = weakref.WeakSet()

    def __init__(self) -> None:
        self._entries: dict[tuple[int, ...], _Entry] = {}
        self._all.add(self)

    @classmethod
    def drop_all(cls) -> None:
        for cache in cls._all:
            cache._entries.clear()

    @classmethod
    def drop_stepped(cls, optimizer: torch.optim.Optimizer, *_: object) -> None:
        """A fused optimizer's writes are not counted, and may touch only a few rows of an embedding."""
        stepped = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        for cache in cls._all:
            for key in [key for key in list(cache._entries) if not stepped.isdisjoint(key)]:
                cache._entries.pop(key, None)

    def get(self, weights: Sequence[torch.Tensor], prepare: Callable[[list[torch.Tensor]], Any]) -> Any:
        key, entries = tuple(map(id, weights)), self._entries
        if key not in entries or not entries[key].watch.unchanged(weights):
            entries.pop(key, None)  # First, to make room on the device.
            watch, resident = _Watch(weights), prepare([weight.detach() for weight in weights])
            forget = _forgetter(weakref.ref(self), key)
            entries[key] = _Entry(watch, resident, [weakref.ref(weight, forget) for weight in weights])
        return entries[key].resident


register_optimizer_step_post_hook(ResidentWeights.drop_stepped)


def _forgetter(owner: weakref.ref[ResidentWeights], key: tuple[int, ...]) -> Callable[[object], None]:
    def forget(_: object) -> None:
        if (alive := owner()) is not None:
            alive._entries.pop(key, None)

    return forget
