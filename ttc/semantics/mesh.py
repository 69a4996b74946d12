"""The calls that involve more than one chip. The simulator aborts on them, so these follow ttnn's documentation."""

from __future__ import annotations

from dataclasses import replace

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import BF16, NUMBERS, ROW_MAJOR, Tensor, check, computed, require, unpacked


@models("get_device_tensors", sees_mesh=True, leaves_mesh=True)
def shares(x: Tensor) -> tuple[Tensor, ...]:
    """What each chip holds, as tensors on one chip."""
    return tuple(replace(x.on_chip(chip), chips=1) for chip in range(x.chips))


@models("all_gather", sees_mesh=True)
def all_gather(x: Tensor, dim: int) -> Tensor:
    check(x, NUMBERS)
    require(len(x.shape) >= 2, "the tensor must have at least two dimensions")
    return x.moved(torch.cat(list(map(unpacked, shares(x))), dim))


@models("all_reduce", sees_mesh=True)
def all_reduce(x: Tensor) -> Tensor:
    """The sum is rounded as it passes from chip to chip."""
    check(x, (BF16,))
    require(len(x.shape) == 4, "the tensor must have four dimensions")
    total, *others = shares(x)
    for share in others:
        total = computed(total.values + share.values, BF16)
    return total


@models("mesh_partition", sees_mesh=True)
def mesh_partition(x: Tensor, dim: int) -> Tensor:
    """Each chip keeps the part of its tensor that has the chip's number."""
    check(x, NUMBERS, ROW_MAJOR)
    first, *others = (share.data.chunk(x.chips, dim)[chip] for chip, share in enumerate(shares(x)))
    return replace(x.moved(first), others=tuple(others))
