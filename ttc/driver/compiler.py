"""One functional graph with static shapes, from import to something that runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from ttc.capture import stacks
from ttc.capture.imported import Argument, Imported, Kept, Returned
from ttc.capture.outputs import Result, lay_out
from ttc.dialects import aten, tt
from ttc.dialects.forms import Form, Role
from ttc.dialects.module import FORWARD, OVERWRITTEN, PRIVATE, SHARED, functions, positions_with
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
from ttc.runtime.copies import Transfer
from ttc.runtime.device_tensor import DeviceTensor, on_host
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable, ImmoderateWeights
from ttc.runtime.interrupts import INTERRUPTS
from ttc.runtime.lock import exclusive


def _compile(imported: ModuleOp, options: Options, device: Device) -> Compiled:
    with stage("compiling"):
        module = imported.clone()
        keep_on_host(module, options.keep_on_host)
        legal = lower_until_accepted(module, options, device)
        forward = functions(legal)[FORWARD]
        return Compiled(
            to_text(module),
            to_text(legal),
            emit(legal),
            make_report(legal, device.kind),
            input_types=[str(x.type) if tt.is_ttnn(x) else None for x in forward.args],
            result_types=list(map(str, forward.function_type.outputs)),
            overwritten=positions_with(OVERWRITTEN, forward.arg_attrs),
            private=positions_with(PRIVATE, forward.res_attrs),
            shared=positions_with(SHARED, forward.arg_attrs),
            result_steps=[Form.of(x.data).steps for x in forward.res_attrs or ()],
        )


@dataclass(eq=False)
class Build:
    compiled: Compiled
    executable: Executable
    l1_in_use: int  # When the plan was tried.


# Dynamo traces a function first for fixed sizes and later for any, and both graphs can come to the same module.
_builds: WeakValueDictionary[tuple[str, Device, object], Build] = WeakValueDictionary()


def build(imported: Imported, options: Options, device: Device) -> Build:
    device.require_own_process()
    module, l1_in_use = imported.module, device.l1_in_use()
    tt.set_target(module, replace(device.target, dram=min(device.target.dram, options.dram or device.target.dram)))
    key = key_of(to_text(module), options.pipeline, options.keep_on_host, device.kind, l1_in_use)
    if (found := _builds.get((key, device, options.dump_ir))) is None:
        compile = partial(_compile, module, options, device)
        compiled = cached(key, compile) if options.dump_ir is None else compile()
        executable = Executable(compiled.source, list(imported.weights), device)
        found = _builds[key, device, options.dump_ir] = Build(compiled, executable, l1_in_use)
    return found


class CompiledGraph:
    @exclusive
    def __init__(self, imported: Imported, options: Options, device: Device, policy: FallbackPolicy) -> None:
        updated = (imported.forms.get(x.updated) for x in imported.outputs if isinstance(x, Returned) and x.updated)
        if any(form and form.role == Role.TRAINED for form in updated):  # An optimizer's step.
            options = replace(options, precision="keep", fast_math=False)
        self.imported, self._options, self._device, self._policy = imported, options, device, policy
        self._receivers = Counter(x.index for x in imported.outputs if isinstance(x, Kept))
        self._rebuild()
        self._constants = [x for x in imported.weights.values() if not isinstance(x, Argument)]
        behind = iter(range(-len(self._constants), 0))
        self._positions = [x.index if isinstance(x, Argument) else next(behind) for x in imported.weights.values()]

    @property
    def compiled(self) -> Compiled:
        return self._build.compiled

    @property
    def is_traced(self) -> bool:
        return self._options.trace

    @exclusive
    def resident_values(self) -> list[Any]:
        """What the program keeps from call to call: its prepared weights and constants."""
        return self._build.executable.weights.values()

    def _rebuild(self) -> None:
        self._build = build(self.imported, self._options, self._device)
        for fallback in self.compiled.report.fallbacks:
            self._policy.notify(fallback)
        # The first arguments of @forward are the inputs. Conversion leaves on the host what the device cannot hold.
        compiled, inputs = self.compiled, self.imported.inputs
        self._transfers = {
            argument: self._transfer(host_type, device_type, self.imported.forms.get(argument, Form()))
            for (argument, host_type), device_type in zip(inputs.items(), compiled.input_types, strict=False)
            if device_type
        }
        self._overwritten = {argument for index, argument in enumerate(inputs) if index in compiled.overwritten}
        self._shared = {argument for index, argument in enumerate(inputs) if index in compiled.shared}
        self._private = set(compiled.private)
        self._routes: dict[Kept, tuple[Transfer, Form]] = {}
        for kept in self.imported.outputs:
            if isinstance(kept, Kept) and (device_type := compiled.result_types[kept.index]).startswith("!tt.tensor"):
                form = Form(kept.role, compiled.result_steps[kept.index] if compiled.result_steps else ())
                self._routes[kept] = self._transfer(kept.type, device_type, form), form

    def _transfer(self, host_type: Any, device_type: str, form: Form) -> Transfer:
        return transfer(host_type, device_type, form, self._device, self._options.precision)

    def _input(self, argument: Argument, value: Any) -> Any:
        if argument not in self._transfers:
            return stacks.items(on_host(value))
        is_overwritten, is_shared = argument in self._overwritten, argument in self._shared
        return value.on_device(self._transfers[argument], to_overwrite=is_overwritten, may_be_shared=is_shared)

    def _run(self, weights: Sequence[Any], args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The program's inputs and results."""

        def start_writes() -> None:
            INTERRUPTS.hold()
            for argument in self._overwritten:
                args[argument.index].give_up()

        inputs = [self._input(argument, args[argument.index]) for argument in self.imported.inputs]
        return inputs, self._build.executable(weights, inputs, start_writes)

    def _kept(self, kept: Kept, value: Any) -> Any:
        if kept.dtype == stacks.STACK:
            return stacks.token(value)
        host = torch.empty_strided(kept.type.get_shape(), kept.stride, dtype=kept.dtype)
        if kept not in self._routes:
            return host.copy_(value)
        route, form = self._routes[kept]
        is_private = kept.index in self._private and self._receivers[kept.index] == 1
        return DeviceTensor.holding(value, route, host, form, is_private=is_private)

    @exclusive
    def __call__(self, args: Sequence[Any]) -> list[Any]:
        if self._device.l1_in_use() > self._build.l1_in_use:  # The plan was tried with more room.
            self._rebuild()
        imported = self.imported
        weights = list(map([*args, *self._constants].__getitem__, self._positions))
        if DeviceTensor in map(type, weights):  # A module's buffer, or a view.
            weights = list(map(on_host, weights))
        try:
            inputs, results = self._run(weights, args)
        except ImmoderateWeights:
            imported.module.attributes[aten.UNFOLDED] = UnitAttr()
            self._rebuild()
            inputs, results = self._run(weights, args)
        laid_out = lay_out([x for x in imported.outputs if isinstance(x, Result)], results, inputs)
        updates: dict[int, DeviceTensor] = {}

        def output(x: Any) -> Any:
            if isinstance(x, Kept):
                return self._kept(x, results[x.index])
            if isinstance(x, Returned) and x.updated in self._transfers:
                INTERRUPTS.hold()  # The caller is about to copy the updates back, one by one.
                route, is_private = self._transfers[x.updated], x.index in self._private
                if x.index not in updates:  # One result can be the new value of several arguments.
                    host, form = torch.empty_like(args[x.updated.index]), imported.forms.get(x.updated, Form())
                    updates[x.index] = DeviceTensor.holding(results[x.index], route, host, form, is_private=is_private)
                return updates[x.index]
            if isinstance(x, Argument | Returned):
                return (args if isinstance(x, Argument) else results)[x.index]
            return laid_out.get(x, x)

        return list(map(output, imported.outputs))
