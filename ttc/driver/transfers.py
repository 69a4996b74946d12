"""The small programs that take a `ttc.to_device` tensor to the device and back, and that add two there."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block

from ttc.dialects import aten, tt
from ttc.dialects.forms import Form, Role, Step
from ttc.dialects.module import FORWARD, Attrs, make_function
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import Shape
from ttc.dialects.text import TtcContext, to_text
from ttc.driver.cache import Compiled, cached, key_of
from ttc.driver.report import make_report
from ttc.emit import emit
from ttc.passes.pipeline import AtenToTtnn
from ttc.runtime.device_tensor import Transfer
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable


def _program(host_type: Attribute, given: Attrs, result: Attrs, device: Device, precision: str) -> Executable:
    """A program that returns its argument, or the sum of its two. The attributes say what lies on the device."""
    body, location = Block(arg_types=[host_type] * len(given)), Origin("ttc.to_device").location
    if len(given) == 2:
        add = aten.op("add.Tensor")
        body.add_op(total := add.call(add.bind(body.args, {}), [host_type]))
        total.location = location
    body.add_op(ReturnOp(*(body.last_op.results if body.last_op else body.args)))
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
    shape, on_device = host_type.get_shape(), Form(form.role).attributes
    stored = form.stored_shape(shape)
    precision = "keep" if precision == "keep" or form.role == Role.TRAINED else "bfloat16"
    program = partial(_program, TensorType(host_type.element_type, stored), device=device, precision=precision)
    up = cache(lambda: program([{}], [on_device]))
    down = cache(lambda: program([on_device], [{}]))
    add = cache(lambda: program([on_device] * 2, [on_device]))
    ttnn, is_compressed = device.ttnn, f"x{tt.DType.BF8}," in device_type

    def upload(tensor: torch.Tensor) -> Any:
        (value,) = up()((), [_rearranged(tensor, form.steps_back, stored)])
        return ttnn.typecast(value, ttnn.bfloat8_b) if is_compressed else value

    def download(value: Any) -> Any:
        (tensor,) = down()((), [ttnn.typecast(value, ttnn.bfloat16) if is_compressed else value])
        return _rearranged(tensor, form.steps, shape)

    return Transfer((device, device_type, form.steps), upload, download, ttnn.clone, lambda *both: add()((), both)[0])
