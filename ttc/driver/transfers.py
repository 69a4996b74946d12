"""The small programs that take a `ttc.to_device` tensor to the device and back, and those for gradients there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, SSAValue

from ttc.dialects import tt
from ttc.dialects.forms import Form, Role, Step
from ttc.dialects.module import FORWARD, Attrs, make_function
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import Shape, dtype_of, shape_of
from ttc.dialects.text import TtcContext, to_text
from ttc.driver.cache import Compiled, cached, key_of
from ttc.driver.report import make_report
from ttc.emit import emit
from ttc.passes.pipeline import AtenToTtnn
from ttc.passes.rewrite.builder import Builder, torch_dtype
from ttc.runtime.copies import Transfer
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable

Formula = Callable[..., SSAValue]  # Of a builder and the program's arguments.


def _same(b: Builder, x: SSAValue) -> SSAValue:
    return x


def _sum(b: Builder, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.aten("add.Tensor", shape_of(x), dtype_of(x), x, y).result


def _product(b: Builder, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.aten("mul.Tensor", shape_of(x), dtype_of(x), x, y).result


def _cast(b: Builder, x: SSAValue, dtype: str) -> SSAValue:
    return b.aten("_to_copy", shape_of(x), dtype, x, dtype=torch_dtype(dtype)).result


def _norm(b: Builder, x: SSAValue) -> SSAValue:
    wide = _cast(b, x, "f32")
    total = b.aten("sum.dim_IntList", (), "f32", _product(b, wide, wide), None).result
    return _cast(b, b.aten("sqrt", (), "f32", total).result, dtype_of(x))


def _program(
    formula: Formula, types: Sequence[Attribute], given: Attrs, result: Attrs, device: Device, precision: str
) -> Executable:
    """The attributes say which of the arguments and results lie on the device."""
    body, b = Block(arg_types=types), Builder(ModuleOp([]), device.target)
    location = b.source.location = Origin("ttc.to_device").location
    b.add(ReturnOp(formula(b, *body.args)))
    body.add_ops(b.take())
    function = make_function(FORWARD, body, given, result)
    function.location = location
    module = ModuleOp([function])
    tt.set_target(module, device.target)
    text = to_text(module)

    def compile() -> Compiled:
        AtenToTtnn(None, precision, opt_level=0).apply(TtcContext(), module)
        return Compiled(text, to_text(module), emit(module), make_report(module, device.kind), [], [])

    return Executable(cached(key_of(text, precision), compile).source, (), device)


def _rearranged(tensor: torch.Tensor, steps: Sequence[Step], last: Shape) -> torch.Tensor:
    for shape, order in steps:
        tensor = tensor.reshape(shape).permute(order)
    return tensor.reshape(last)


@lru_cache(1024)
def transfer(host_type: TensorType[Any], device_type: str, form: Form, device: Device, precision: str) -> Transfer:
    """The host does the steps of the form. Each program is compiled when it is first needed, which most never are."""
    on_host: dict[str, Attribute] = {}
    shape, on_device = host_type.get_shape(), Form(form.role).attributes
    stored = form.stored_shape(shape)
    precision = "keep" if precision == "keep" or form.role == Role.TRAINED else "bfloat16"
    kind, number = (TensorType(host_type.element_type, size) for size in (stored, ()))

    def program(formula: Formula, types: Sequence[Attribute], given: Attrs, result: Attrs) -> Callable[..., Any]:
        executable = cache(partial(_program, formula, types, given, result, device, precision))
        return lambda *inputs: executable()((), inputs)[0]

    up = program(_same, [kind], given=[on_host], result=[on_device])
    down = program(_same, [kind], given=[on_device], result=[on_host])
    add = program(_sum, [kind, kind], given=[on_device, on_device], result=[on_device])
    scale = program(_product, [kind, number], given=[on_device, on_host], result=[on_device])
    norm = program(_norm, [kind], given=[on_device], result=[on_host])
    ttnn, is_compressed = device.ttnn, f"x{tt.DType.BF8}," in device_type

    def upload(tensor: torch.Tensor) -> Any:
        value = up(_rearranged(tensor, form.steps_back, stored))
        return ttnn.typecast(value, ttnn.bfloat8_b) if is_compressed else value

    def download(value: Any) -> Any:
        tensor = down(ttnn.typecast(value, ttnn.bfloat16) if is_compressed else value)
        return _rearranged(tensor, form.steps, shape)

    return Transfer((device, device_type, form.steps), upload, download, ttnn.clone, add, scale, norm)
