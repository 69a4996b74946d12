"""Which device dtype holds each of PyTorch's, and how a value gets to the device and back."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.module import weight_name
from ttc.dialects.tensors import TORCH_DTYPES, Shape, dtype_of, is_complex, is_float, is_number, shape_of
from ttc.passes.legalize import obstacle
from ttc.passes.rewrite.builder import Builder

# The device would compute these with less precision.
FOREIGN_DTYPES = ("f64", "complex<f64>")

# The arithmetic on Python integers that may move to the device. Products stay on the host: they soon outgrow int32.
_INTEGER_ARITHMETIC = {"add": tt.AddOp, "sub": tt.SubtractOp, "mod": tt.RemainderOp}


class Unsupported(Exception):
    """The op has to run in PyTorch. The message states the rule that it breaks."""


def comes_from_device(number: Any) -> bool:
    """Whether a Python number is the `item` of a device tensor, or arithmetic on one that the device can do too."""
    if item := producer(number, aten.ItemOp):
        return producer(item.input, tt.ToTorchOp) is not None
    op = producer(number, aten.NumberOp)
    if op is None or op.function not in _INTEGER_ARITHMETIC or dtype_of(number) != "i64":
        return False
    fits = all(isinstance(arg, SSAValue) or arg in tt.INT32_RANGE for arg in op.args)
    return fits and any(map(comes_from_device, op.args))


class Transfers(Builder):
    """A builder that uploads and downloads, and that refuses any op that the legalisers could not make legal."""

    def __init__(self, source: Operation, target: tt.Target, precision: str) -> None:
        super().__init__(source, target)
        keeps_float32 = precision == "keep" and tt.DType.F32 in target.dtypes
        self.widest_float = tt.DType.F32 if keeps_float32 else tt.DType.BF16

    def op(self, kind: type[tt.TtOp], *args: Any, **kwargs: Any) -> tt.TtOp:
        op = super().op(kind, *args, **kwargs)
        if reason := obstacle(op, self.target):
            raise Unsupported(reason)
        return op

    def storage(self, dtype: str) -> tt.DType:
        """The device dtype for a torch dtype. Booleans are zeros and ones; only float32 holds every float16."""
        if dtype in ("bf16", "i1"):
            return tt.DType.BF16
        return self.widest_float if is_float(dtype) or is_complex(dtype) else tt.DType.I32

    def narrows(self, dtype: str) -> bool:
        """Whether the precision or the target makes bfloat16 of a wider torch dtype."""
        return dtype in ("f16", "f32", "f64") and self.widest_float == tt.DType.BF16

    def can_keep(self, value: SSAValue) -> bool:
        """Whether the device can hold a value from one op to the next."""
        dtype = dtype_of(value)
        if is_number(value) or 0 in shape_of(value) or dtype in FOREIGN_DTYPES or is_complex(dtype):
            return False
        return self.storage(dtype) in self.target.dtypes

    def upload(self, tensor: SSAValue) -> SSAValue:
        """A torch tensor on the device. If it is a download, this gives the device tensor behind that."""
        if 0 in shape_of(tensor):
            raise Unsupported("a ttnn tensor has at least one element")
        if is_complex(dtype_of(tensor)):
            raise Unsupported(f"ttnn has no {TORCH_DTYPES[dtype_of(tensor)]}")
        if download := producer(tensor, tt.ToTorchOp):
            held = download.input  # An angle is float32 at any precision.
            held = self.cast(held, self.storage(dtype_of(tensor))) if is_float(dtype_of(tensor)) else held
            return self.reshape(held, shape_of(tensor))
        # An input may hold float32's lowest value, as masks do, which bfloat16 would round to an infinity.
        saturate = self.narrows(dtype_of(tensor)) and weight_name(tensor) is None
        return self(tt.FromTorchOp, tensor, shape_of(tensor), self.storage(dtype_of(tensor)), saturate=saturate)

    def upload_number(self, number: SSAValue | int, dtype: tt.DType) -> SSAValue:
        """A Python number as a device tensor of rank 0. One that comes from the device is computed there."""
        if not isinstance(number, SSAValue):
            return self.full((), number, dtype)
        if not comes_from_device(number):
            return self(tt.FromTorchOp, number, (), dtype)
        if isinstance(op := number.owner, aten.ItemOp):
            return self.cast(self.reshape(self.upload(op.input), ()), dtype)
        assert isinstance(op, aten.NumberOp)
        operands = (self.upload_number(arg, tt.DType.I32) for arg in op.args)
        return self.cast(self(_INTEGER_ARITHMETIC[op.function], *operands), dtype)

    def download(self, value: SSAValue, shape: Shape, dtype: str) -> SSAValue:
        if is_complex(dtype):
            raise Unsupported(f"ttnn has no {TORCH_DTYPES[dtype]}")
        return self(tt.ToTorchOp, self.reshape(self.cast(value, self.storage(dtype)), shape), shape, dtype)
