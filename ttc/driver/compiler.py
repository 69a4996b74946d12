"""One functional graph with static shapes, from import to something that runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from ttc.capture import stacks
from ttc.capture.importer import Argument, Imported, Returned, Saved
from ttc.capture.outputs import Result, lay_out
from ttc.dialects import aten, tt
from ttc.dialects.module import FORWARD, functions
from ttc.dialects.text import to_text
from ttc.driver.back_off import lower_until_accepted
from ttc.driver.cache import Compiled, cached, key_of
from ttc.driver.fallback import FallbackPolicy
from ttc.driver.options import Options
from ttc.driver.report import make_report
from ttc.driver.transfers import transfer
from ttc.emit import emit
from ttc.passes.aten.keep_on_host import keep_on_host
from ttc.progress import stage
from ttc.runtime.device_tensor import DeviceTensor, on_host
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable, ImmoderateWeights
from ttc.runtime.lock import exclusive


def _compile(imported: ModuleOp, options: Options, device: Device) -> Compiled:
    with stage("compiling"):
        module = imported.clone()
        keep_on_host(module, options.keep_on_host)
        legal = lower_until_accepted(module, options, device)
        forward = functions(legal)[FORWARD]
        inputs = [str(x.type) if tt.is_ttnn(x) else None for x in forward.args]
        results = list(map(str, forward.function_type.outputs))
        return Compiled(to_text(module), to_text(legal), emit(legal), make_report(legal, device.kind), inputs, results)


@dataclass(eq=False)
class _Build:
    compiled: Compiled
    executable: Executable
    l1_in_use: int  # When the plan was tried.


# Dynamo traces a function first for fixed sizes and later for any, and both graphs can come to the same module.
_builds: WeakValueDictionary[tuple[str, Device, object], _Build] = WeakValueDictionary()


def build(imported: Imported, options: Options, device: Device) -> _Build:
    device.require_own_process()
    module, l1_in_use = imported.module, device.l1_in_use()
    tt.set_target(module, replace(device.target, dram=min(device.target.dram, options.dram or device.target.dram)))
    key = key_of(to_text(module), options.pipeline, options.keep_on_host, device.kind, l1_in_use)
    if (found := _builds.get((key, device, options.dump_ir))) is None:
        compile = partial(_compile, module, options, device)
        compiled = cached(key, compile) if options.dump_ir is None else compile()
        executable = Executable(compiled.source, list(imported.weights), device)
        found = _builds[key, device, options.dump_ir] = _Build(compiled, executable, l1_in_use)
    return found


class CompiledGraph:
    @exclusive
    def __init__(self, imported: Imported, options: Options, device: Device, policy: FallbackPolicy) -> None:
        self.imported, self._options, self._device, self._policy = imported, options, device, policy
        self._rebuild()
        self._constants = [x for x in imported.weights.values() if not isinstance(x, Argument)]
        behind = iter(range(-len(self._constants), 0))
        self._positions = [x.index if isinstance(x, Argument) else next(behind) for x in imported.weights.values()]
        # The first arguments of @forward are the inputs. Conversion leaves on the host what the device cannot hold.
        given = zip(imported.inputs.items(), self.compiled.input_types, strict=False)
        self._transfers = {
            argument: transfer(host_type, device_type, device, options.precision)
            for (argument, host_type), device_type in given
            if device_type
        }

    @property
    def compiled(self) -> Compiled:
        return self._build.compiled

    def _rebuild(self) -> None:
        self._build = build(self.imported, self._options, self._device)
        for fallback in self.compiled.report.fallbacks:
            self._policy.notify(fallback)

    def _saved(self, saved: Saved, value: Any) -> Any:
        if saved.dtype == stacks.STACK:
            return stacks.token(value)
        if isinstance(value, torch.Tensor):
            return value
        route = transfer(saved.type, self.compiled.result_types[saved.index], self._device, self._options.precision)
        return DeviceTensor.holding(value, route, like=torch.empty(saved.shape, dtype=saved.dtype))

    @exclusive
    def __call__(self, args: Sequence[Any]) -> list[Any]:
        if self._device.l1_in_use() > self._build.l1_in_use:  # The plan was tried with more room.
            self._rebuild()
        imported, transfers = self.imported, self._transfers
        weights = list(map([*args, *self._constants].__getitem__, self._positions))
        if DeviceTensor in map(type, weights):  # A view of one.
            weights = list(map(on_host, weights))
        inputs = [
            args[x.index].on_device(transfers[x]) if x in transfers else stacks.items(on_host(args[x.index]))
            for x in imported.inputs
        ]
        try:
            results = self._build.executable(weights, inputs)
        except ImmoderateWeights:
            imported.module.attributes[aten.UNFOLDED] = UnitAttr()
            self._rebuild()
            results = self._build.executable(weights, inputs)
        laid_out = lay_out([x for x in imported.outputs if isinstance(x, Result)], results, inputs)

        def output(x: Any) -> Any:
            if isinstance(x, Saved):
                return self._saved(x, results[x.index])
            if isinstance(x, Returned) and x.updated in transfers:
                return DeviceTensor.holding(results[x.index], transfers[x.updated], like=args[x.updated.index])
            if isinstance(x, Argument | Returned):
                return (args if isinstance(x, Argument) else results)[x.index]
            return laid_out.get(x, x)

        return list(map(output, imported.outputs))
