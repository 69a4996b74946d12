"""Chooses what a program runs on, and keeps the one device that a process has open."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ttc.dialects.tt import DEFAULT_TARGET, TARGETS, Target
from ttc.errors import OptionError, TtcError
from ttc.runtime import handles, machine, mock
from ttc.runtime.clusters import BOARDS
from ttc.runtime.copies import drop_device_tensors
from ttc.runtime.emulator import emulate
from ttc.runtime.home import home
from ttc.runtime.lock import exclusive
from ttc.runtime.traces import Tracer
from ttc.runtime.weights import ResidentWeights
from ttc.semantics import make_ttnn

log = logging.getLogger("ttc")

_TRACE_REGION = 2**27  # Bytes of DRAM. It can be set aside only when the device opens.
_MOST_PROGRAMS = 10_000  # In ttnn's program cache. A large model needs some hundreds.


@dataclass(eq=False)
class Device:
    kind: str  # "hardware", "emulated" or "reference".
    target: Target
    ttnn: Any  # What the emitted program gets for `import ttnn`.
    handle: Any  # What it gets as its argument `device`.
    real: Any = None  # ttnn itself, if it is there to ask.
    l1_left_behind: int = 0  # Bytes in each core.
    process: int = field(default_factory=os.getpid)

    def require_own_process(self) -> None:
        """A fork copies none of ttnn's threads, so a child would wait for them for ever."""
        if self.real and self.process != os.getpid():
            raise TtcError('a forked child cannot use the device that its parent opened; start it with "spawn"')

    def allocated(self, memory: str) -> int:
        """The bytes that ttnn has allocated in a bank of "L1" or "DRAM"."""
        view = self.real.get_memory_view(self.handle, getattr(self.real.BufferType, memory))
        return int(view.total_bytes_allocated_per_bank)

    def l1_in_use(self) -> int:
        """The bytes of L1 that the caller's own tensors take in the fullest core."""
        return max(self.allocated("L1") - self.l1_left_behind, 0) if self.kind == "hardware" else 0

    @contextmanager
    def noting_l1_left_behind(self) -> Iterator[None]:
        """Around ttc's own calls. They free all their tensors in L1, but a collective's semaphores outlast it."""
        if self.target.chips == 1 or self.real is None:
            yield
            return
        before = self.allocated("L1")
        yield
        self.l1_left_behind += self.allocated("L1") - before

    def limit_program_cache(self) -> None:
        """ttnn keeps a program for each distinct slice, and drops all of them or none. Traces point into them.

        A device that the caller opened is left alone: it may hold the caller's own traces.
        """
        if self in _opened and self.handle.num_program_cache_entries() > _MOST_PROGRAMS:
            self.real.synchronize_device(self.handle)
            Tracer.release_all()
            self.handle.clear_program_cache()

    @cached_property
    def can_trace(self) -> bool:
        """Whether traces can be replayed here.

        A mock would crash on one. The caller may have opened a mock, which differs only in that it reads back zeros.
        """
        if self.kind != "hardware":
            return False
        ones = self.real.from_torch(torch.ones(32), device=self.handle)
        if not self.real.to_torch(self.real.get_device_tensors(ones)[0]).any():
            return False
        has_room = self.real.get_memory_view(self.handle, self.real.BufferType.TRACE).total_bytes_per_bank > 0
        if not has_room:
            log.warning("ttc: the device was opened with no trace_region_size, so programs run op by op.")
        return bool(has_room)


_opened: list[Device] = []  # A process can hold cards or one mock, never both, and so this has at most one.
_in_use: weakref.WeakValueDictionary[int, Device] = weakref.WeakValueDictionary()  # One for each handle, by its id.


@atexit.register
def _close() -> None:
    """Drop every ttnn object and close the device. ttnn complains of each that PyTorch's caches keep alive at exit."""
    if any(device.process != os.getpid() for device in _opened):
        handles.abandon(_opened)
        return
    Tracer.release_all()
    ResidentWeights.drop_all()
    drop_device_tensors()
    while _opened:
        device = _opened.pop()
        handles.close(device.handle)
        device.handle = device.ttnn = device.real = None
    for device in _in_use.values():  # The caller's devices are the caller's to close.
        device.handle = device.ttnn = device.real = None


def _ttnn_package(user: str) -> Path:
    if (package := machine.ttnn_package()) is None:
        raise TtcError(f"{user} needs ttnn, which is not installed. {machine.ttnn().remedy}")
    return package


def _has_card() -> bool:
    """Look for a card or the simulator without importing ttnn, after which no mock could be chosen."""
    return bool(machine.cards()) or machine.is_simulated()


def _require_target(device: Device, target: str | None) -> Device:
    if target not in (None, device.target.name):
        advice = "A process holds one mock; start another" if device.kind == "emulated" else "Leave target out"
        raise TtcError(f'target="{target}" differs from the open {device.target.name} device. {advice}')
    return device


def _device_of(handle: Any) -> Device:
    """The one `Device` for a handle that ttnn has opened."""
    if min(handle.shape) > 1:
        raise TtcError(f"ttc needs a mesh of one row; reshape this one to (1, {handle.get_num_devices()})")
    ttnn = sys.modules["ttnn"]
    return _in_use.setdefault(id(handle), Device("hardware", handles.describe(ttnn, handle), ttnn, handle, ttnn))


def _the_open_one(target: str | None, chips: int) -> Device:
    """The device that this process has open, if it is what the options ask for."""
    if (found := _opened[0].target.chips) != chips:
        raise TtcError(f"the options ask for chips={chips}, but ttc found {found} open in this process; start another")
    return _require_target(_opened[0], target)


def _hardware(target: str | None, chips: int) -> Device:
    if not _has_card():
        found = "found no Tenstorrent card in /dev/tenstorrent"
        if chips > 1:
            found += f", and so 0 of the {chips} chips"
        raise TtcError(f'device="hardware" {found}; use device="emulated" or "auto"')
    if any(device.kind == "emulated" for device in _opened) or "TT_METAL_MOCK_CLUSTER_DESC_PATH" in os.environ:
        raise TtcError('device="hardware" cannot be used in a process that holds a mock device; start another')
    if not _opened:
        _ttnn_package("the card")
        if (holders := machine.holders()).remedy:
            log.warning("ttc: %s.", holders)
        # Left to itself, ttnn logs each step and writes a folder `generated` where it is run.
        quiet = {"TT_LOGGER_LEVEL": "ERROR", "LOGURU_LEVEL": "ERROR", "TT_METAL_LOGS_PATH": str(home() / "logs")}
        _, handle = handles.open_handle(quiet | dict(os.environ), chips, "the card", trace_region_size=_TRACE_REGION)
        _opened.append(_device_of(handle))
    return _the_open_one(target, chips)


def _emulated(target: str | None, chips: int) -> Device:
    if (name := target or DEFAULT_TARGET) not in BOARDS:
        raise TtcError(f'ttnn no longer supports {target}, so it cannot be emulated; use device="reference"')
    handles.require_chips(chips, max(BOARDS[name]), f"in the largest mock {name}")
    if not _opened or _opened[0].kind != "emulated":
        package = _ttnn_package('device="emulated"')
        if "ttnn" in sys.modules:
            raise TtcError('device="emulated" must open before ttnn is imported; import ttnn after the first call')
        size = min(size for size in BOARDS[name] if size >= chips)
        environment = dict(os.environ) | mock.environment(name, package, size)
        environment.pop("TT_VISIBLE_DEVICES", None)  # It chooses among cards, and ttnn would apply it to the mock.
        ttnn, handle = handles.open_handle(environment, chips, "its mock device")
        _opened.append(Device("emulated", handles.describe(ttnn, handle), emulate(ttnn), handle, ttnn))
    return _the_open_one(target, chips)


@cache
def _reference(target: str | None, chips: int) -> Device:
    described = replace(TARGETS[target or DEFAULT_TARGET], chips=chips)
    return Device("reference", described, make_ttnn(), SimpleNamespace(get_num_devices=lambda: chips))


@cache
def _auto(target: str | None, chips: int) -> Device:
    if _has_card() and target in (None, *BOARDS):
        return _hardware(target, chips)
    handles.require_chips(chips, max(BOARDS.get(target or DEFAULT_TARGET, [1])), "in the largest mock, and no card")
    try:
        device = _emulated(target, chips)
        how = "ttnn checks each call, and the CPU computes it"
    except TtcError as error:
        device = _reference(target, chips)
        how = f"the CPU computes each call unchecked, because {error}"
    log.warning("ttc: no card, so using the %s %s device: %s.", device.kind, device.target.name, how)
    return device


_OPENERS: dict[str, Callable[[str | None, int], Device]] = {
    "auto": _auto,
    "hardware": _hardware,
    "emulated": _emulated,
    "reference": _reference,
}


def is_card(choice: Any) -> bool:
    """Whether the `device` option means a device that has a target of its own."""
    return not isinstance(choice, str) or choice == "hardware" or (choice == "auto" and _has_card())


@exclusive
def open_device(choice: Any, target: str | None, chips: int = 1) -> Device:
    """The device for the options `device`, `target` and `chips`. It is opened on first use."""
    handle_type = getattr(sys.modules.get("ttnn"), "MeshDevice", None)  # Without ttnn imported, there is no handle.
    if handle_type is not None and isinstance(choice, handle_type):
        device = _device_of(choice)
        found = device.target.chips
        if chips not in (1, found):
            raise TtcError(f"the options ask for chips={chips}, but ttc found {found} in the device that they give")
        return _require_target(device, target)
    if not isinstance(choice, str) or choice not in _OPENERS:
        shown = repr(choice) if isinstance(choice, str) else f"a {type(choice).__module__}.{type(choice).__name__}"
        raise OptionError(f"device must be {', '.join(map(repr, _OPENERS))} or an open ttnn device, not {shown}")
    return _OPENERS[choice](target, chips)
