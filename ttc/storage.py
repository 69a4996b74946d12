"""Where a torch tensor's elements lie."""

from __future__ import annotations

from collections.abc import Sequence

import torch


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for live tensors that share a storage, fake ones included."""
    return int(tensor.untyped_storage()._cdata)


def span(shape: Sequence[int], stride: Sequence[int]) -> int:
    """How many elements of the storage lie from a tensor's first to its last."""
    return 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, stride, strict=True))
