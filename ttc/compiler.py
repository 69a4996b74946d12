"""One functional graph with static shapes, from import to something that runs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from ttc.capture.importer import Argument, Imported, Returned
from ttc.capture.outputs import Result, lay_out
from ttc.dialects import tt
from ttc.dialects.program import FORWARD, functions
from ttc.dialects.structure import structure
from ttc.emit import emit
from ttc.errors import TtcError
from ttc.fallback import FallbackPolicy
from ttc.fitting import fit
from ttc.options import Options
from ttc.report import make_report
from ttc.runtime.device_tensor import DeviceTensor, on_host
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable
from ttc.runtime.transfers import transfer


class _Build:
    """What the passes and the emitter make of one module."""

    def __init__(self, imported: Imported, options: Options, device: Device) -> None:
        self.l1_in_use = device.l1_in_use()
        self.aten, self.tt = imported.module, fit(imported.module, options, device)
        self.report = make_report(self.tt, device.kind)
        if self.report.weight_bytes > device.target.dram:
            sizes = f"{self.report.weight_bytes / 1e9:.1f} GB, but the chip has {device.target.dram / 1e9:.1f} GB"
            raise TtcError(f'the weights need {sizes} of DRAM; precision="bfloat16" halves float32 ones')
        self.source = emit(self.tt)
        self.executable = Executable(self.source, list(imported.weights), device)


# Dynamo traces a function first for fixed sizes and later for any, and both graphs can come to the same module.
_builds: WeakValueDictionary[Hashable, _Build] = WeakValueDictionary()


class CompiledGraph:
    def __init__(self, imported: Imported, options: Options, device: Device, policy: FallbackPolicy) -> None:
        tt.set_target(imported.module, device.target)
        key = (
            structure(imported.module.walk(), locations=True),
            options.precision,
            options.opt_level,
            options.trace,
            device,
        )
        self.build = _builds.get(key) or _builds.setdefault(key, _Build(imported, options, device))
        self._imported, self._options, self._device = replace(imported, module=self.build.aten), options, device
        self._policy = policy
        self._notify()
        self._constants = [x for x in imported.weights.values() if not isinstance(x, Argument)]
        behind = iter(range(-len(self._constants), 0))
        self._positions = [x.index if isinstance(x, Argument) else next(behind) for x in imported.weights.values()]
        # The first arguments of @forward are the inputs. Conversion leaves on the host what the device cannot hold.
        given = zip(imported.inputs.items(), functions(self.build.tt)[FORWARD].args, strict=False)
        self._transfers = {
            argument: transfer(host_type, value.type, device, options.precision)
            for (argument, host_type), value in given
            if tt.is_ttnn(value)
        }

    def _notify(self) -> None:
        for fallback in self.build.report.fallbacks:
            self._policy.notify(fallback)

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        if self._device.l1_in_use() > self.build.l1_in_use:  # The plan was tried with more room.
            self.build = _Build(self._imported, self._options, self._device)
            self._notify()
        imported, transfers = self._imported, self._transfers
        weights = list(map([*args, *self._constants].__getitem__, self._positions))
        if DeviceTensor in map(type, weights):  # A view of one.
            weights = list(map(on_host, weights))
        inputs = [
            args[x.index].on_device(transfers[x]) if x in transfers else on_host(args[x.index]) for x in imported.inputs
        ]
        results = self.build.executable(weights, inputs)
        laid_out = lay_out([x for x in imported.outputs if isinstance(x, Result)], results)

        def output(x: Any) -> Any:
            if isinstance(x, Returned) and x.updated in transfers:
                return DeviceTensor.holding(results[x.index], transfers[x.updated], like=args[x.updated.index])
            if isinstance(x, Argument | Returned):
                return (args if isinstance(x, Argument) else results)[x.index]
            return laid_out.get(x, x)

        return list(map(output, imported.outputs))
