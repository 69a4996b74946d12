"""Runs a module's emitted Python, and calls a probe with the values of chosen ops."""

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

# Called after an op has run, with the op, its results and its operands. It may replace results in the list.
Probe = Callable[[Operation, list[Any], list[Any]], object]


def error_of(got: torch.Tensor, want: torch.Tensor) -> float:
    """The relative L2 error, or for integers the share that differs. The device may have an infinity for a NaN."""
    if got.shape != want.shape:
        return math.inf
    if not (want.is_floating_point() or want.is_complex()):
        return (got.to(want.dtype) != want).sum().item() / max(want.numel(), 1)
    wide = torch.complex128 if want.is_complex() else torch.float64
    got, want = got.to(wide), want.to(wide)
    if not (finite := want.isfinite()).all():
        if got[~finite].isfinite().any() or (got[want.isinf()] != want[want.isinf()]).any():
            return math.inf
        got, want = got[finite], want[finite]
    error = float((got - want).norm() / want.norm().clamp_min(1e-30))
    return math.inf if math.isnan(error) else error


def download(value: Any, device: Device) -> Any:
    """A ttnn tensor as a torch tensor. What is already on the host stays as it is."""
    if isinstance(value, torch.Tensor | int | float):
        return value
    tensor = device.ttnn.to_torch(value).as_subclass(torch.Tensor)
    return tensor.long() if tensor.dtype == torch.uint32 else tensor


def run_probed(module: ModuleOp, snapshot: Snapshot, device: Device, ops: Iterable[Operation], probe: Probe) -> None:
    """Run the snapshot's module, or what the passes made of it, on the snapshot's values. None of them is updated."""
    ops = list(ops)

    def call_probe(number: int, results: list[Any], operands: list[Any]) -> list[Any]:
        probe(ops[number], results, operands)
        return results

    program = load_source(emit(module, {op: number for number, op in enumerate(ops)}), device.ttnn)
    program["probe"] = call_probe
    values = snapshot.values
    weights, arguments = {}, []
    for parameter, position in snapshot.parameters:
        value = on_host(values[position]).detach()
        name = weight_name(parameter)
        if name is not None and PREPARE in functions(module):  # The passes have moved the weights there.
            weights[name] = value
        else:
            arguments.append(value)
    with torch.no_grad(), torch.random.fork_rng(devices=()):
        torch.manual_seed(0)
        resident = program["prepare"](device.handle, weights)
        program["forward"](device.handle, resident, *arguments)
