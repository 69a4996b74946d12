"""What a lowering is, and what it has to work with.

A lowering takes a `Lowering` and the aten op's arguments in schema order, tensors already on the device.
It gives the result's values; conversion then reshapes and casts them to the result's type. It says what the
op means and leaves layout, memory, rank and padding to the legalisers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.tensors import TORCH_DTYPES, Shape, dtype_of, is_float, shape_of
from ttc.passes.builder import Builder
from ttc.passes.legalize import obstacle
from ttc.passes.rewriting import producer

Value = SSAValue
Operand = SSAValue | float  # PyTorch lets a number stand in for some tensors.

# A lowering may give None for a result that it cannot compute, which is fine while nothing uses it.
Function = TypeVar("Function", bound=Callable[..., Value | Sequence[Value | None]])

LOWERINGS: dict[str, Callable[..., Value | Sequence[Value | None]]] = {}

_BFLOAT16_MAX = (2 - 2**-7) * 2.0**127


class Unsupported(Exception):
    """The op has to run in PyTorch. The message states the rule that it breaks."""


def lowers(*overloads: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for overload in overloads:
            assert overload in aten.schemas() and overload not in LOWERINGS, overload
            LOWERINGS[overload] = function
        return function

    return register


class Lowering(Builder):
    """A builder that refuses any op that the legalisers could not make legal."""

    source: aten.AtenOp

    def __init__(self, source: aten.AtenOp, target: tt.Target, precision: str) -> None:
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
        if dtype.startswith("complex"):
            raise Unsupported(f"ttnn has no {TORCH_DTYPES[dtype]}")
        return self.widest_float if is_float(dtype) else tt.DType.I32

    def narrows(self, dtype: str) -> bool:
        """Whether the precision or the target makes bfloat16 of a wider torch dtype."""
        return dtype in ("f16", "f32", "f64") and self.widest_float == tt.DType.BF16

    @property
    def shape(self) -> Shape:
        """The shape of the op's first result."""
        return shape_of(self.source.results[0])

    @property
    def dtype(self) -> tt.DType:
        """The device dtype of the op's first result."""
        return self.storage(dtype_of(self.source.results[0]))

    @property
    def gives_bool(self) -> bool:
        return dtype_of(self.source.results[0]) == "i1"

    def has(self, kind: type[tt.TtOp]) -> bool:
        return self.target.name not in kind.missing_on

    def promote(self, x: Operand, dtype: tt.DType | None = None) -> Any:
        """A tensor or a number in `dtype`, which by default is the result's."""
        dtype = dtype or self.dtype
        if isinstance(x, SSAValue):
            return self.cast(x, dtype)
        if is_float(dtype):
            overflows = dtype == tt.DType.BF16 and _BFLOAT16_MAX < abs(x) < math.inf
            return math.copysign(_BFLOAT16_MAX, x) if overflows else float(x)
        if int(x) not in tt.INT32_RANGE:
            raise Unsupported(f"{x} does not fit int32, the device's widest integer")
        return int(x)

    def tensor(self, x: Operand, dtype: tt.DType | None = None) -> Value:
        """Like `promote`, but a number becomes a constant of rank 0."""
        promoted = self.promote(x, dtype)
        return promoted if isinstance(promoted, SSAValue) else self.full((), promoted, dtype or self.dtype)

    def check_indices(self, index: Value, low: int, high: int, ignored: int | None = None) -> None:
        """Have the host check indices that it holds anyway. Those that the device computes go unchecked."""
        while view := producer(index, tt.ReshapeOp) or producer(index, tt.PermuteOp) or producer(index, tt.RepeatOp):
            index = view.operands[0]
        if upload := producer(index, tt.FromTorchOp):
            self.op(tt.CheckIndicesOp, upload.input, low, high, ignored)
