"""`ttc.to_device`."""

from __future__ import annotations

from typing import TypeVar

import torch
from torch import nn

from ttc.frontend import optimizers
from ttc.runtime.modules import move_module, move_tensor

Movable = TypeVar("Movable", torch.Tensor, nn.Module)


def to_device(tensor: Movable) -> Movable:
    """A copy of a tensor that compiled programs read and update on the device. The first of them uploads it.

    A module is changed in place. Its parameters, buffers, gradients and outputs are then such tensors.
    """
    if not isinstance(tensor, nn.Module):
        return move_tensor(tensor)
    move_module(tensor)
    optimizers.install()
    return tensor
