"""Notices changes to weights, also most of those that PyTorch does not count."""

from __future__ import annotations

import ctypes
import zlib
from collections.abc import Sequence
from contextlib import suppress

import torch

from ttc.capture.private import is_copy_on_write, lazy_clone, version_counter
from ttc.capture.storage import span

_SAMPLES = 16


def checksum(weight: torch.Tensor) -> tuple[int, ...]:
    """Of its bytes and their order. This is too slow for each call. NumPy would undo the protection."""
    size = span(weight.shape, weight.stride()) * weight.element_size() if weight.numel() else 0
    return zlib.crc32((ctypes.c_char * size).from_address(weight.const_data_ptr())), *weight.stride()


def _places(weights: Sequence[torch.Tensor]) -> tuple[list[int], list[tuple[int, ...]]]:
    return list(map(torch.Tensor.const_data_ptr, weights)), list(map(torch.Tensor.stride, weights))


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


def _protect(weight: torch.Tensor) -> bool:
    """Make the storage copy-on-write, which any write then undoes. A mapped file or NumPy's memory cannot be."""
    if not is_copy_on_write(weight):
        with suppress(RuntimeError):
            lazy_clone(weight.detach())
            Watch.protections += 1
    return bool(is_copy_on_write(weight))


class Watch:
    # Protecting a storage again hides the write from the other watches on it, so they all have to look afresh.
    protections = 0

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._protected = list(map(_protect, weights))
        self._protections, self._places = Watch.protections, _places(weights)
        self._others = [index for index, protected in enumerate(self._protected) if not protected]
        self._versions = [version_counter(weights[index]) for index in self._others]
        self._samples: dict[int, list[torch.Tensor]] = {}
        for index in self._others:
            self._samples.setdefault(weights[index].element_size(), []).append(_sample(weights[index]))
        self._fingerprints = list(map(torch.cat, self._samples.values()))

    def unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """It errs towards no: some reads undo the protection too."""
        return (
            self._protections == Watch.protections
            and self._protected == list(map(is_copy_on_write, weights))
            and self._places == _places(weights)
            and self._versions == [version_counter(weights[index]) for index in self._others]
            and all(map(torch.equal, self._fingerprints, map(torch.cat, self._samples.values())))
        )
