"""Notices changes to weights, also most of those that PyTorch does not count."""

from __future__ import annotations

from collections.abc import Sequence

import torch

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


class Watch:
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
