"""Opens and closes ttnn's own object for a card, a mesh or a mock: the handle of a `Device`."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ttc.dialects.tt import TARGETS, Target
from ttc.errors import TtcError
from ttc.runtime import machine

_ARCHITECTURES = {"WORMHOLE_B0": "wormhole", "BLACKHOLE": "blackhole"}

_whole_meshes: list[Any] = []  # What the open device is a part of, if it is not all of the machine.


def require_chips(chips: int, found: int, where: str) -> None:
    if chips > found:
        raise TtcError(f"the options ask for chips={chips}, but ttc found {found} {where}")


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Have exactly these environment variables for a block, and then the earlier ones again."""

    def install(wanted: dict[str, str]) -> None:
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    before = dict(os.environ)
    install(variables)
    try:
        yield
    finally:
        install(before)


def _open_mesh(ttnn: Any, chips: int, **settings: int) -> Any:
    """The fabric must span all the machine's chips, so fewer are a part of the whole mesh (tt-metal#53331)."""
    require_chips(chips, available := ttnn.GetNumAvailableDevices(), "in this machine")
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    dispatch = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)  # The fabric needs the Ethernet cores.
    whole = ttnn.open_mesh_device(ttnn.MeshShape(1, available), dispatch_core_config=dispatch, **settings)
    if chips == available:
        return whole
    _whole_meshes.append(whole)
    return whole.create_submesh(ttnn.MeshShape(1, chips))


def open_handle(environment: dict[str, str], chips: int, what: str, **settings: int) -> tuple[Any, Any]:
    """Import ttnn and open its device, with these environment variables, and give both.

    ttnn reads the variables once. They are then unset, since a child process could otherwise take a mock for a card.
    """
    try:
        with _environment(environment):
            ttnn = importlib.import_module("ttnn")
            handle = ttnn.open_device(device_id=0, **settings) if chips == 1 else _open_mesh(ttnn, chips, **settings)
            return ttnn, handle
    except (ImportError, OSError, RuntimeError) as error:
        reason = str(error).partition("backtrace")[0].strip().rstrip(".")
        raise TtcError(f"ttnn cannot open {what}: {reason}. {machine.advice(reason)}") from None


def describe(ttnn: Any, handle: Any) -> Target:
    """The target of an open device, with the grid and the memory sizes that it reports."""

    def per_bank(buffer: Any) -> int:
        return int(ttnn.get_memory_view(handle, buffer).total_bytes_per_bank)

    if (name := _ARCHITECTURES.get(handle.arch().name)) is None:
        raise TtcError(f"ttc has no target for {handle.arch().name}; it has {', '.join(TARGETS)}")
    grid, types = handle.compute_with_storage_grid_size(), ttnn.BufferType
    banks = ttnn.get_memory_view(handle, types.DRAM).num_banks
    sizes = {"l1": per_bank(types.L1), "l1_small": per_bank(types.L1_SMALL), "dram": banks * per_bank(types.DRAM)}
    return replace(TARGETS[name], grid=(grid.x, grid.y), banks=banks, chips=handle.get_num_devices(), **sizes)


def close(handle: Any) -> None:
    """Close a handle from `open_handle`, and the mesh that it is a part of."""
    sys.modules["ttnn"].close_mesh_device(handle)
    while _whole_meshes:
        sys.modules["ttnn"].close_mesh_device(_whole_meshes.pop())


def abandon(devices: object) -> None:
    """Keep ttnn's destructors from running in a forked child. They would wait for threads that only the parent has."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((devices, _whole_meshes)))
    libc = ctypes.CDLL(None)
    libc.on_exit(libc["_exit"], None)  # This runs after Python's own shutdown, and keeps the exit status.
