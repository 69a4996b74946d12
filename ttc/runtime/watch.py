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
    """A CRC of the weight's bytes, and its strides. This is too slow to do on each call.

    It reads the memory directly, since `numpy()` would undo copy-on-write.
    """
    size = span(weight.shape, weight.stride()) * weight.element_size() if weight.numel() else 0
    return zlib.crc32((ctypes.c_char * size).from_address(weight.const_data_ptr())), *weight.stride()


def _addresses_and_strides(weights: Sequence[torch.Tensor]) -> tuple[list[int], list[tuple[int, ...]]]:
    return list(map(torch.Tensor.const_data_ptr, weights)), list(map(torch.Tensor.stride, weights))


def _sample(weight: torch.Tensor) -> torch.Tensor:
    """A live view of the bytes of a few elements, which sees the updates that PyTorch does not count.

    Every element is watched of shared memory, which another process can write. So it is of a buffer that is an
    inference tensor: PyTorch counts none of its updates, and it may be a cache that changes a row at a time.
    """
    length = span(weight.shape, weight.stride()) if weight.numel() else 0
    watch_all = weight.is_shared() or (weight.is_inference() and not isinstance(weight, torch.nn.Parameter))
    count = length if watch_all else min(length, _SAMPLES)
    step = (length - 1) // max(count - 1, 1) if count else 0
    return weight.detach().as_strided((count, 1), (step, 1)).view(torch.uint8)


def _protect(weight: torch.Tensor) -> bool:
    """Make the storage copy-on-write, which any write then undoes. Give False for a mapped file or NumPy's memory."""
    if not is_copy_on_write(weight):
        with suppress(RuntimeError):
            lazy_clone(weight.detach())
            Watch.protections += 1
    return bool(is_copy_on_write(weight))


class Watch:
    """Notices writes to weights: by copy-on-write where it can, and else by version counters and sampled elements.

    Version counters alone miss writes through `.data`, and a batch norm's update of its statistics:
    https://github.com/pytorch/pytorch/issues/120622
    """

    # Protecting a storage again hides the write from the other watches on it, so they all have to look afresh.
    protections = 0

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._protected = list(map(_protect, weights))
        self._protections = Watch.protections
        self._layouts = _addresses_and_strides(weights)
        self._unprotected = [index for index, protected in enumerate(self._protected) if not protected]
        self._versions = [version_counter(weights[index]) for index in self._unprotected]
        self._samples: dict[int, list[torch.Tensor]] = {}
        for index in self._unprotected:
            self._samples.setdefault(weights[index].element_size(), []).append(_sample(weights[index]))
        self._fingerprints = list(map(torch.cat, self._samples.values()))

    def unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """Whether no write was seen. It can be False without one, since some reads undo copy-on-write too."""
        return (
            self._protections == Watch.protections
            and self._protected == list(map(is_copy_on_write, weights))
            and self._layouts == _addresses_and_strides(weights)
            and self._versions == [version_counter(weights[index]) for index in self._unprotected]
            and all(map(torch.equal, self._fingerprints, map(torch.cat, self._samples.values())))
        )
