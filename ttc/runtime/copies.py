"""A tensor's copies on the host and on the device, and how its values get from one to the other."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch

from ttc.capture.private import untraced
from ttc.dialects.forms import Form
from ttc.errors import TtcError


@dataclass(frozen=True)
class Transfer:
    """How tensors of one type get to one device and back."""

    form: Hashable  # Equal where the tensors on the device are interchangeable.
    upload: Callable[[torch.Tensor], Any]
    download: Callable[[Any], torch.Tensor]
    clone: Callable[[Any], Any]
    # The arithmetic of gradients, which autograd and `clip_grad_norm_` do outside any compiled function.
    add: Callable[[Any, Any], Any]
    scale: Callable[[Any, torch.Tensor], Any]
    norm: Callable[[Any], torch.Tensor]


@dataclass(eq=False)
class Held:
    """A ttnn tensor, and the tensors that hold it. If it `is_private`, no other ttnn tensor shares its buffer."""

    value: Any
    transfer: Transfer
    is_private: bool
    holders: weakref.WeakSet[Copies] = field(default_factory=weakref.WeakSet)


class Copies:
    """What a tensor shares with its views. The host's copy, the device's, or both are current."""

    all: ClassVar[weakref.WeakSet[Copies]] = weakref.WeakSet()

    def __init__(self, host: torch.Tensor, form: Form) -> None:
        self.host, self.host_is_current, self.form = host, True, form
        self.device: Held | None = None
        self.why_lost = ""  # Why neither copy is current, if that is so.
        self.all.add(self)

    def hold(self, held: Held | None) -> None:
        if self.device:
            self.device.holders.discard(self)
        self.device = held
        if held:
            held.holders.add(self)

    @untraced
    def download(self) -> None:
        if not self.host_is_current:
            if self.device is None:
                raise TtcError(self.why_lost)
            with torch.inference_mode():  # The one mode in which a tensor from any mode can be written.
                self.host.copy_(self.device.transfer.download(self.device.value))
            self.host_is_current = True


def drop_device_tensors() -> None:
    for copies in Copies.all:
        if copies.device:
            copies.device, copies.why_lost = None, "the tensor's device has been closed"
