"""The two small programs that take a `ttc.to_device` tensor to the device and back."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block

from ttc.dialects import tt
from ttc.dialects.module import FORWARD, ON_DEVICE, make_function
from ttc.dialects.origin import Origin
from ttc.dialects.text import TtcContext, to_text
from ttc.driver.cache import Compiled, cached, key_of
from ttc.driver.report import make_report
from ttc.emit import emit
from ttc.passes.pipeline import AtenToTtnn
from ttc.runtime.device_tensor import Transfer
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable


def _identity(host_type: Attribute, device: Device, precision: str, *, uploads: bool) -> Executable:
    """A program that returns its argument: from the host to the device if it `uploads`, and else the other way."""
    body = Block(arg_types=[host_type])
    body.add_op(ReturnOp(*body.args))
    on_device: list[dict[str, Attribute]] = [{ON_DEVICE: UnitAttr()}]
    arg_attrs, res_attrs = ([], on_device) if uploads else (on_device, [])
    function = make_function(FORWARD, body, arg_attrs, res_attrs)
    function.location = Origin("ttc.to_device").location
    module = ModuleOp([function])
    tt.set_target(module, device.target)
    text = to_text(module)

    def compile() -> Compiled:
        AtenToTtnn(None, precision, opt_level=0).apply(TtcContext(), module)
        return Compiled(text, to_text(module), emit(module), make_report(module, device.kind), [], [])

    return Executable(cached(key_of(text, precision), compile).source, (), device)


@lru_cache(256)
def transfer(host_type: Attribute, device_type: str, device: Device, precision: str) -> Transfer:
    up, down = (_identity(host_type, device, precision, uploads=uploads) for uploads in (True, False))
    ttnn, is_compressed = device.ttnn, f"x{tt.DType.BF8}," in device_type

    def upload(tensor: torch.Tensor) -> Any:
        (value,) = up((), [tensor])
        return ttnn.typecast(value, ttnn.bfloat8_b) if is_compressed else value

    def download(value: Any) -> Any:
        return down((), [ttnn.typecast(value, ttnn.bfloat16) if is_compressed else value])[0]

    return Transfer((device, device_type), upload, download, ttnn.clone)
