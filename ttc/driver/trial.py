"""The trial: each of a program's calls runs once on scratch tensors, to learn which ones ttnn rejects."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.module import FORWARD, PREPARE, functions, is_resident
from ttc.dialects.origin import Origin
from ttc.dialects.structure import structure
from ttc.dialects.tensors import is_float
from ttc.emit.calls import TTNN_CONSTANTS, Constant, call
from ttc.emit.prelude import HELPERS
from ttc.errors import TtcError
from ttc.runtime.devices import Device
from ttc.runtime.executable import gist


def _memory_of(tensor: Any) -> str:
    """Where a real ttnn tensor lies, spelled as in `tt.Memory`."""
    config = tensor.memory_config()
    layout = config.memory_layout.name.lower()
    return f"{config.buffer_type.name.lower()}_{layout}".removesuffix("_interleaved")


class _Trial:
    """Runs @forward, and each region in it once.

    A value that enters or leaves a region is always in DRAM, so a scratch tensor of its type can stand in for it.
    """

    def __init__(self, module: ModuleOp, device: Device) -> None:
        self._ttnn, self._handle = device.real, device.handle
        self._globals = {"ttnn": device.real, "device": device.handle, "math": math}
        exec(HELPERS["narrow"], self._globals)
        self._values: dict[SSAValue, Any] = {}
        self._scratch: dict[Hashable, Any] = {}
        self.failures: dict[tt.TtOp, str] = {}
        found = functions(module)
        residents = filter(is_resident, found[FORWARD].args)
        returned = terminator(found[PREPARE].body.block).operands
        self._prepare_results: dict[SSAValue, SSAValue] = dict(zip(residents, returned, strict=True))
        self._run_block(found[FORWARD].body.block)

    def _make(self, spec: tt.Spec) -> Any:
        dtype, layout = (eval(TTNN_CONSTANTS[name], self._globals) for name in (spec.dtype, spec.layout))
        if spec.memory == tt.Memory.HOST:
            return self._ttnn.from_torch(torch.zeros(spec.shape, dtype=torch.bfloat16), dtype=dtype, layout=layout)
        place = {"device": self._handle, "memory_config": eval(TTNN_CONSTANTS[spec.memory], self._globals)}
        if is_float(spec.dtype):
            return self._ttnn.empty(spec.shape, dtype=dtype, layout=layout, **place)
        return self._ttnn.from_torch(torch.zeros(spec.shape, dtype=torch.int32), dtype=dtype, layout=layout, **place)

    def _stand_in(self, value: SSAValue) -> Any:
        """A scratch value of the same type. Values of one type share it."""
        if tt.is_prepared(value):
            maker = self._prepare_results.get(value, value).owner
            assert isinstance(maker, tt.TtOp)
            if (key := structure([maker])) not in self._scratch:
                self._scratch[key] = self._evaluate(maker)
            return self._scratch[key]
        if not tt.is_ttnn(value):
            return 0
        spec = tt.spec_of(value)
        if spec.memory != tt.Memory.HOST:
            spec = spec._replace(memory=tt.Memory.DRAM)
        if spec not in self._scratch:
            self._scratch[spec] = self._make(spec)
        return self._scratch[spec]

    def _evaluate(self, op: tt.TtOp) -> Any:
        # Indices are always stand-ins, which hold zeros. Ones computed from scratch data could be out of range.
        indices = [value for needs, value in op.tensors() if needs.role == tt.Role.INDEX]
        operands = {
            x: self._values[x] if x in self._values and x not in indices else self._stand_in(x) for x in op.operands
        }
        order = list(operands)

        def name(value: SSAValue | Constant) -> str:
            return value if isinstance(value, Constant) else f"operands[{order.index(value)}]"

        return eval(call(op, name), self._globals, {"operands": list(operands.values())})

    def _run(self, op: tt.TtOp) -> None:
        made = self._make(tt.spec_of(op.result)) if isinstance(op, tt.FromTorchOp) else self._evaluate(op)
        tensors = made if len(op.results) > 1 else [made]
        for value, tensor in zip(op.results, tensors, strict=True):
            planned = tt.spec_of(value).memory if tt.is_ttnn(value) else tt.Memory.HOST
            if planned != tt.Memory.HOST and _memory_of(tensor) != planned:
                raise RuntimeError(f"its result is in {_memory_of(tensor)}, and not in {planned}")
            self._values[value] = tensor

    def _run_block(self, block: Block) -> None:
        for op in block.ops:
            for region in op.regions:
                self._run_block(region.block)
            if isinstance(op, tt.DeallocateOp):
                self._values.pop(op.input, None)
            elif isinstance(op, tt.TtOp) and op.results and not isinstance(op, tt.ToTorchOp):
                try:
                    self._run(op)
                except RuntimeError as error:
                    self.failures[op] = f"ttnn.{op.ttnn} fails: {gist(error)}"
                except (AttributeError, TypeError) as error:  # No other config would mend these.
                    problem = f"the declaration of {op.name} does not match ttnn: {gist(error)}"
                    raise TtcError(f"{Origin.of(op)}: {problem}. Mend its name or its parameters") from error


def try_out(module: ModuleOp, device: Device) -> dict[tt.TtOp, str]:
    """The ops that ttnn rejects, with its reasons. Without ttnn behind the device, there are none."""
    return _Trial(module, device).failures if device.real else {}
