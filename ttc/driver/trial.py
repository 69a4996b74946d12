"""The trial: each of a program's calls runs once on scratch tensors, to learn which ones ttnn rejects."""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.control import terminator
from ttc.dialects.module import FORWARD, PREPARE, functions, is_resident
from ttc.dialects.origin import Origin
from ttc.dialects.structure import structure
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_float, is_number, shape_of
from ttc.driver.faults import passing_fault
from ttc.driver.hush import hushed_if_it_fails
from ttc.emit.calls import TTNN_CONSTANTS, Constant, call, memory_config
from ttc.emit.prelude import HELPERS
from ttc.errors import TtcError
from ttc.runtime.devices import Device
from ttc.runtime.executable import gist
from ttc.runtime.weights import resident_values


def _memory_of(tensor: Any) -> str:
    """Where a real ttnn tensor lies, spelled as in `tt.Memory`."""
    config = tensor.memory_config()
    layout = config.memory_layout.name.lower()
    return f"{config.buffer_type.name.lower()}_{layout}".removesuffix("_interleaved")


def _shards_of(tensor: Any, planned: tt.Shards) -> tt.Shards:
    """A single row of cores in the plan can take several of the device's."""
    shards = tensor.memory_config().shard_spec
    grid = shards.grid.bounding_box().grid_size()
    is_wrapped = planned.rows == 1 and grid.x == tensor.device().compute_with_storage_grid_size().x
    columns, rows = (shards.grid.num_cores(), 1) if is_wrapped else (grid.x, grid.y)
    return tt.Shards(columns, rows, *(size // tt.TILE_SIZE for size in shards.shape))


def _require_place(tensor: Any, planned: tt.Spec) -> None:
    if planned.memory != tt.Memory.HOST and _memory_of(tensor) != planned.memory:
        raise RuntimeError(f"its result is in {_memory_of(tensor)}, and not in {planned.memory}")
    if planned.shards and (found := _shards_of(tensor, planned.shards)) != planned.shards:
        raise RuntimeError(f"its result is in {found}, and not in {planned.shards}")


def _served(op: tt.TtOp) -> tt.TtOp:
    """The op to blame. A move into shards or out of them serves an op with fixed shards, or its user's config."""
    if not isinstance(op, tt.ToMemoryOp) or not any(tt.spec_of(x).shards for x in (op.input, op.result)):
        return op
    users = [x.operation for x in op.result.uses if isinstance(x.operation, tt.TtOp) and x.operation.results]
    writer = producer(op.input, tt.TtOp)
    return writer if writer and (writer.has_fixed_shards or not users) else next(iter(users), op)


def _form(tensor: Any) -> Hashable:
    return tuple(tensor.shape), tensor.dtype, tensor.layout, _memory_of(tensor)


def _is_on_device(value: SSAValue) -> bool:
    return tt.is_ttnn(value) or tt.is_prepared(value)


class _Trial:
    """Runs @forward, and each region in it once.

    A value that enters or leaves a region is always in DRAM, so a scratch tensor of its type can stand in for it.
    """

    def __init__(self, module: ModuleOp, device: Device) -> None:
        self._ttnn, self._handle, self._target = device.real, device.handle, tt.target_of(module)
        self._globals = {"ttnn": device.real, "device": device.handle, "math": math, "torch": torch}
        exec("".join(HELPERS.values()), self._globals)
        self._hushed = hushed_if_it_fails if device.kind == "hardware" else nullcontext  # Our own mock logs nothing.
        self._dram_of_others = device.allocated("DRAM")
        real = (getattr(value, "real", value) for value in resident_values(device) if not torch.is_tensor(value))
        self._resident = {_form(x): x for x in real if isinstance(x, self._ttnn.Tensor) and x.device() is not None}
        self._values: dict[SSAValue, Any] = {}
        self._scratch: dict[Hashable, Any] = {}
        self.failures: dict[tt.TtOp, str] = {}
        found = functions(module)
        residents = filter(is_resident, found[FORWARD].args)
        returned = terminator(found[PREPARE].body.block).operands
        self._prepare_results: dict[SSAValue, SSAValue] = dict(zip(residents, returned, strict=True))
        self._run_block(found[FORWARD].body.block)

    def _make(self, spec: tt.Spec, *, may_borrow: bool = False) -> Any:
        dtype, layout = (eval(TTNN_CONSTANTS[name], self._globals) for name in (spec.dtype, spec.layout))
        if spec.memory == tt.Memory.HOST:
            return self._ttnn.from_torch(torch.zeros(spec.shape, dtype=torch.bfloat16), dtype=dtype, layout=layout)
        place = {"device": self._handle, "memory_config": eval(memory_config(spec.place, self._target), self._globals)}
        if is_float(spec.dtype):
            if may_borrow and (form := (spec.shape, dtype, layout, spec.memory)) in self._resident:
                return self._resident[form]  # A weight of another program: DRAM may have no room for a second one.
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
        if is_number(value):
            return False if dtype_of(value) == "i1" else 0
        if not tt.is_ttnn(value):
            return torch.zeros(shape_of(value), dtype=getattr(torch, TORCH_DTYPES[dtype_of(value)]))
        spec = tt.spec_of(value)
        if spec.shards:  # A weight; or its op has failed, and interleaved it would make each later op fail too.
            return self._make(spec, may_borrow=True)
        if spec.memory != tt.Memory.HOST:
            spec = spec.at(tt.IN_DRAM)
        if spec not in self._scratch:
            self._scratch[spec] = self._make(spec, may_borrow=True)
        return self._scratch[spec]

    def _writable(self, spec: tt.Spec) -> Any:
        """A scratch tensor to overwrite. Another stand-in may be a weight of some program."""
        if (key := (spec, "writable")) not in self._scratch:
            self._scratch[key] = self._make(spec)
        return self._scratch[key]

    def _evaluate(self, op: tt.TtOp) -> Any:
        # Indices are always stand-ins, which hold zeros. Ones computed from scratch data could be out of range.
        indices = [value for needs, value in op.tensors() if needs.role == tt.Role.INDEX]
        operands = {
            x: self._values[x] if x in self._values and x not in indices else self._stand_in(x) for x in op.operands
        }
        # What the trial has put into L1 is its own, and the result must keep that address, as it will in a call.
        in_l1 = {x for x in op.overwritten if x in self._values and tt.spec_of(x).memory != tt.Memory.DRAM}
        operands |= {x: self._writable(tt.spec_of(x)) for x in op.overwritten if x not in in_l1}
        order = list(operands)

        def name(value: SSAValue | Constant) -> str:
            return value if isinstance(value, Constant) else f"operands[{order.index(value)}]"

        return eval(call(op, name), self._globals, {"operands": list(operands.values())})

    def _run(self, op: tt.TtOp) -> None:
        # An upload to L1 is run for real, since ttnn may put it elsewhere than an empty tensor.
        is_skipped = isinstance(op, tt.FromTorchOp) and op.memory != tt.Memory.L1
        made = self._make(tt.spec_of(op.result)) if is_skipped else self._evaluate(op)
        tensors = made if len(op.results) > 1 else [made]
        for value, tensor in zip(op.results, tensors, strict=True):
            if tt.is_ttnn(value) and not self.failures:  # After one, a result may follow a stand-in into DRAM.
                _require_place(tensor, tt.spec_of(value))
            self._values[value] = tensor

    def _run_block(self, block: Block) -> None:
        for op in block.ops:
            for region in op.regions:
                self._run_block(region.block)
            if isinstance(op, tt.DeallocateOp):
                self._values.pop(op.input, None)
            elif isinstance(op, tt.TtOp) and any(map(_is_on_device, op.results)):
                try:
                    with self._hushed():
                        self._run(op)
                except RuntimeError as error:
                    if fault := passing_fault(error, self._dram_of_others):
                        raise TtcError(f"{Origin.of(op)}: {fault}") from None
                    self.failures[_served(op)] = f"ttnn.{op.ttnn} fails: {gist(error)}"
                except (AttributeError, TypeError) as error:  # No other config would mend these.
                    problem = f"the declaration of {op.name} does not match ttnn: {gist(error)}"
                    raise TtcError(f"{Origin.of(op)}: {problem}. Mend its name or its parameters") from error


def _try_once(module: ModuleOp, device: Device) -> dict[tt.TtOp, str]:
    with device.noting_l1_left_behind():
        try:
            return _Trial(module, device).failures
        except TtcError as error:
            message = str(error)
    raise TtcError(message)  # Outside the handler, so that no traceback keeps the scratch tensors alive.


def try_out(module: ModuleOp, device: Device) -> dict[tt.TtOp, str]:
    """The ops that ttnn rejects, with its reasons. Without ttnn behind the device, there are none."""
    if device.real is None:
        return {}
    before = device.l1_left_behind
    failures = _try_once(module, device)
    # A call will also run the ops before a collective with its semaphores in L1.
    return failures if failures or device.l1_left_behind == before else _try_once(module, device)
