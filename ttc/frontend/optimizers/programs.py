"""Compiles a rule for each kind of parameter, and runs it. A model's layers share these small programs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch

from ttc.capture.imported import Imported
from ttc.capture.origins import calling_line
from ttc.dialects import tt
from ttc.dialects.forms import Form
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import Shape, torch_type
from ttc.driver.compiler import build
from ttc.driver.options import Options
from ttc.driver.transfers import transfer
from ttc.frontend.optimizers.rules import Step
from ttc.runtime.device_tensor import DeviceTensor
from ttc.runtime.devices import Device
from ttc.runtime.interrupts import INTERRUPTS

Rule = tuple[Any, ...]  # A function of rules.py, and its flags.
Update = Callable[[Mapping[str, Any]], None]

DTYPES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
_SCRATCH_SHARE = 1 / 5  # Of L1, for each tensor that a rule makes on its way.


@lru_cache(1024)
def _compiled(
    rule: Rule, shape: Shape, dtype: torch.dtype, form: Form, device: Device, options: Options, l1_in_use: int
) -> Update:
    spec = tt.Spec(form.stored_shape(shape), tt.DType.BF16 if dtype == torch.bfloat16 else tt.DType.F32)
    fits = tt.bytes_per_core(spec.at(tt.IN_L1), device.target) <= _SCRATCH_SHARE * (device.target.l1 - l1_in_use)
    origin = Origin("optimizer.step", "", *calling_line())
    step, (function, *flags) = Step(spec, device.target, tt.Memory.L1 if fits else tt.Memory.DRAM, origin), rule
    function(step, *flags)
    names, updated = list(step.arguments), list(step.updates)
    # No option may narrow an update, and there is nothing to fuse or to plan.
    plain = replace(options, precision="keep", fast_math=False, trace=False, opt_level=0, keep_on_host=())
    built = build(Imported(step.module()), plain, device)
    overwritten, private = {names[index] for index in built.compiled.overwritten}, built.compiled.private
    route = transfer(torch_type(shape, DTYPES[dtype]), str(tt.TensorType(spec)), form, device, "keep")

    def update(given: Mapping[str, Any]) -> None:
        def start_writes() -> None:
            INTERRUPTS.hold()
            for name in overwritten:
                given[name].give_up()

        def value(name: str) -> Any:
            x = given[name]
            return x.on_device(route, to_overwrite=name in overwritten) if isinstance(x, DeviceTensor) else x

        results = built.executable((), list(map(value, names)), start_writes)
        for index, (name, result) in enumerate(zip(updated, results, strict=True)):
            given[name].replace(result, route, is_private=index in private)

    return update


def run(rule: Rule, given: Mapping[str, Any], device: Device, options: Options, l1_in_use: int) -> None:
    """Update the tensors among `given`, which has them and the numbers by the names that the rule uses."""
    parameter: DeviceTensor = given["param"]
    kind = tuple(parameter.shape), parameter.dtype, parameter.form(is_updated=True)
    _compiled(rule, *kind, device, options, l1_in_use)(given)
