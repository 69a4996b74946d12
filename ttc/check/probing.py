"""Runs a module's emitted Python with a look at the values of chosen ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ttc.dialects.module import PREPARE, functions, weight_name
from ttc.emit import emit
from ttc.runtime.device_tensor import on_host
from ttc.runtime.devices import Device
from ttc.runtime.executable import load_source
from ttc.shipping.snapshot import Snapshot

Probe = Callable[[Operation, list[Any], list[Any]], object]  # It gets results, which it may change, and operands.


def error_of(got: torch.Tensor, want: torch.Tensor) -> float:
    """The relative L2 error, or for integers the share that differs. The device may have an infinity for a NaN."""
    if got.shape != want.shape:
        return math.inf
    if not (want.is_floating_point() or want.is_complex()):
        return (got.to(want.dtype) != want).sum().item() / max(want.numel(), 1)
    got, want = (x.to(torch.complex128 if want.is_complex() else torch.float64) for x in (got, want))
    if not (finite := want.isfinite()).all():
        if got[~finite].isfinite().any() or (got[want.isinf()] != want[want.isinf()]).any():
            return math.inf
        got, want = got[finite], want[finite]
    return float(((got - want).norm() / want.norm().clamp_min(1e-30)).nan_to_num(math.inf, math.inf))


def download(value: Any, device: Device) -> Any:
    if isinstance(value, torch.Tensor | int | float):
        return value
    tensor = device.ttnn.to_torch(value).as_subclass(torch.Tensor)
    return tensor.long() if tensor.dtype == torch.uint32 else tensor


def run_probed(module: ModuleOp, snapshot: Snapshot, device: Device, ops: Iterable[Operation], probe: Probe) -> None:
    """`module` is the snapshot's, or what the passes made of it. Nothing is written back."""
    ops = list(ops)

    def look(number: int, results: list[Any], operands: list[Any]) -> list[Any]:
        probe(ops[number], results, operands)
        return results

    program = load_source(emit(module, {op: number for number, op in enumerate(ops)}), device.ttnn)
    program["probe"], values, is_split = look, snapshot.values, PREPARE in functions(module)
    given = [(weight_name(value), on_host(values[position]).detach()) for value, position in snapshot.parameters]
    with torch.no_grad(), torch.random.fork_rng(devices=()):
        torch.manual_seed(0)
        resident = program["prepare"](device.handle, dict(given))
        program["forward"](device.handle, resident, *(x for name, x in given if name is None or not is_split))
