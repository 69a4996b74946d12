"""A small ttnn script that shows a fault: the calls behind one value, with the operands that they had."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from ttc.check.counterparts import Counterpart
from ttc.check.probing import download, run_probed
from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.module import PREPARE, functions
from ttc.dialects.origin import Origin
from ttc.emit.calls import TTNN_CONSTANTS, Constant, call, expression, memory_config, target_of
from ttc.emit.functions import Names
from ttc.emit.source import definitions
from ttc.runtime.devices import Device
from ttc.shipping.snapshot import Snapshot

_SCRIPT = '''"""Runs one op's ttnn calls on the operands that they had, and exits with 1 if they differ from PyTorch."""

# {origin}

import math
import sys
from pathlib import Path

import torch
import ttnn
from safetensors.torch import load_file

TOLERANCE = {limit}
{definitions}

def relative_error(device):
    stored = load_file(Path(__file__).with_suffix(".safetensors"))
{body}
    want = stored["expected"].double()
    got = got.reshape(want.shape).double()
    return ((got - want).where(got != want, 0).norm() / want.nan_to_num(0, 0, 0).norm().clamp_min(1e-30)).item()


if __name__ == "__main__":
    device = ttnn.open_device(device_id=0)
    error = relative_error(device)
    ttnn.close_device(device)
    print(f"relative error {{error:.3g}}; rounding explains {{TOLERANCE}}")
    sys.exit(0 if error <= TOLERANCE else 1)
'''


def _source(value: SSAValue, module: ModuleOp) -> SSAValue:
    """The value itself, or for a convolution's prepared weights the value in @prepare that makes them.

    Prepared weights cannot be downloaded, so the script has to prepare them too.
    """
    if not (tt.is_prepared(value) and isinstance(value, BlockArgument)):
        return value
    from_the_end = value.index - len(value.block.args)  # @prepare's results are @forward's last arguments.
    return terminator(functions(module)[PREPARE].body.block).operands[from_the_end]


def calls_behind(value: OpResult, module: ModuleOp, known: Container[SSAValue]) -> list[tt.TtOp]:
    """The calls that compute `value`, in order. They start from known values, uploads and values of other blocks."""
    calls: dict[tt.TtOp, None] = {}

    def visit(op: Operation | object) -> None:
        if isinstance(op, tt.TtOp) and not isinstance(op, tt.FromTorchOp) and op not in calls:
            for operand in (_source(x, module) for x in op.operands):
                in_same_block = isinstance(operand, OpResult) and operand.op.parent is op.parent
                if (in_same_block and operand not in known) or tt.is_prepared(operand):
                    visit(operand.owner)
            calls[op] = None

    def position(op: Operation) -> tuple[bool, int]:
        """Calls in @prepare come first. The others keep their order, since padding lasts only until the next call."""
        assert op.parent is not None
        return op.parent is value.op.parent, op.parent.get_operation_index(op)

    visit(value.op)
    return sorted(calls, key=position) if len(calls) > 1 else list(calls)  # An op's index takes a walk to find.


@dataclass
class Reproducer:
    """The calls that compute a wrong `value`, which should equal `expected` to within `limit`."""

    calls: list[tt.TtOp]
    value: OpResult
    counterpart: Counterpart
    expected: torch.Tensor
    limit: float
    operands: dict[SSAValue, Any] = field(default_factory=dict)

    def gather(self, module: ModuleOp, snapshot: Snapshot, device: Device, run: int) -> None:
        """Run the program again, and keep the operands that the calls have when they run for the `run`th time."""
        pending: dict[SSAValue, Any] = {}
        finished_runs = 0

        def keep(op: Operation, _: list[Any], operands: list[Any]) -> None:
            nonlocal finished_runs
            if finished_runs >= run:
                return
            for value, given in zip(op.operands, operands, strict=True):
                if value.owner not in self.calls and not tt.is_prepared(value):
                    pending[value] = given
            if not isinstance(op, tt.FillPaddingOp):  # A download would spoil the padding before the next op reads it.
                self.operands |= {value: download(given, device) for value, given in pending.items()}
                pending.clear()
            if op is self.value.op:
                finished_runs += 1

        # The probe comes after its call, so for this run none of them may overwrite an operand.
        overwritten = {op: side for op in self.calls if (side := op.arguments.get("overwrites"))}
        for op in overwritten:
            op.set_literals(overwrites=None)
        run_probed(module, snapshot, device, self.calls, keep)
        for op, side in overwritten.items():
            op.set_literals(overwrites=side)

    def _upload(self, value: SSAValue, key: str) -> str:
        """The script's expression for an operand, whose tensor is stored under `key`."""
        stored = f'stored["{key}"]'
        if not torch.is_tensor(self.operands[value]):
            return expression(self.operands[value], str)
        if not tt.is_ttnn(value):
            return stored
        spec = tt.spec_of(value)
        arguments = f"dtype={TTNN_CONSTANTS[spec.dtype]}, layout={TTNN_CONSTANTS[spec.layout]}"
        if spec.memory != tt.Memory.HOST:  # If it lay in shards of ttnn's choice, ttnn makes those again from DRAM.
            place = tt.IN_DRAM if spec.is_sharded and not spec.shards else spec.place
            arguments += f", device=device, memory_config={memory_config(place, target_of(self.value.op))}"
        return f"ttnn.from_torch({stored}, {arguments})"

    def write(self, folder: Path) -> Path:
        """Write the script and its tensors, and give the script's path."""
        from safetensors.torch import save_file

        constants: dict[Constant, str] = {}
        names, module = Names(constants), self.value.op.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        tensors = {names.define("input", value): given for value, given in self.operands.items()}
        lines = [f"{names(value)} = {self._upload(value, names(value))}" for value in self.operands]
        for op in self.calls:
            for prepared in filter(tt.is_prepared, op.operands):
                names.bind(prepared, names(_source(prepared, module)))
            targets = ", ".join(names.define(op.name.removeprefix("tt."), result) for result in op.results)
            lines.append(f"{targets} = {call(op, names)}")
        got = f"ttnn.to_torch({names(self.value)})" if tt.is_ttnn(self.value) else names(self.value)
        moves = "".join(f".reshape({list(shape)}).permute({list(dims)})" for shape, dims in self.counterpart.permutes)
        lines.append(f"got = {got}{moves}")
        body = "\n".join(f"    {line}" for line in lines)
        text = _SCRIPT.format(
            origin=Origin.of(self.value.op), limit=self.limit, definitions=definitions(body, constants), body=body
        )
        folder.mkdir(parents=True, exist_ok=True)
        tensors["expected"] = self.expected
        stored = {
            key: x.clone(memory_format=torch.contiguous_format) for key, x in tensors.items() if torch.is_tensor(x)
        }
        save_file(stored, folder / "fault.safetensors")
        (folder / "fault.py").write_text(text, encoding="utf-8")
        return folder / "fault.py"
