"""A complex tensor as two real ones, with its arithmetic and its way to the device and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.call import producer
from ttc.dialects.tensors import Shape, dtype_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Operand, Value

_SCALES = {"min_val": 2.0**-100, "max_val": 2.0**100}  # The device can divide by these.


def _is(x: Operand, number: float) -> bool:
    return not isinstance(x, SSAValue) and x == number


def plus(b: Lowering, x: Operand, y: Operand) -> Operand:
    if not isinstance(x, SSAValue):
        return plus(b, y, x) if isinstance(y, SSAValue) else x + y
    return x if _is(y, 0) else b(tt.AddOp, x, y)


def minus(b: Lowering, x: Operand, y: Operand) -> Operand:
    if not isinstance(y, SSAValue):
        return plus(b, x, -y)
    if isinstance(x, SSAValue):
        return b(tt.SubtractOp, x, y)
    return b(tt.RsubOp, y, x) if x else b(tt.NegOp, y)


def times(b: Lowering, x: Operand, y: Operand) -> Operand:
    if not isinstance(x, SSAValue):
        return times(b, y, x) if isinstance(y, SSAValue) else x * y
    if _is(y, 0):
        return 0.0
    return x if _is(y, 1) else b(tt.MultiplyOp, x, y)


def over(b: Lowering, x: Operand, y: Operand) -> Operand:
    return 0.0 if _is(x, 0) else b(tt.DivideOp, b.tensor(x, b.widest_float), y)


@dataclass(frozen=True)
class Pair:
    """Each part is a tensor or a number. The imaginary part of a real operand is the number zero, and costs no op."""

    b: Lowering
    real: Any
    imag: Any = 0.0

    @classmethod
    def of(cls, b: Lowering, x: Any) -> Pair:
        """An argument of an op that computes in complex numbers."""
        if isinstance(x, Pair):
            return x
        if isinstance(x, complex):
            return cls(b, x.real, x.imag)
        return cls(b, b.promote(x, b.widest_float))

    @property
    def is_real(self) -> bool:
        return _is(self.imag, 0)

    def map(self, function: Callable[[Any], Any]) -> Pair:
        """Apply a linear function to each part."""
        return Pair(self.b, function(self.real), 0.0 if self.is_real else function(self.imag))

    def tensors(self, shape: Shape) -> tuple[Value, Value]:
        b = self.b
        real, imag = (b.expand(b.tensor(part, b.widest_float), shape) for part in (self.real, self.imag))
        return real, imag

    def conj(self) -> Pair:
        return Pair(self.b, self.real, minus(self.b, 0.0, self.imag))

    def product(self, multiply: Callable[[Any, Any], Any], other: Pair) -> Pair:
        """A product of any kind, from that of the parts."""

        def term(x: Operand, y: Operand) -> Any:
            return 0.0 if _is(x, 0) or _is(y, 0) else multiply(x, y)

        real = minus(self.b, term(self.real, other.real), term(self.imag, other.imag))
        return Pair(self.b, real, plus(self.b, term(self.real, other.imag), term(self.imag, other.real)))

    def squared_magnitude(self) -> Any:
        b = self.b
        return plus(b, times(b, self.real, self.real), times(b, self.imag, self.imag))

    def normalized(self) -> tuple[Pair, Value]:
        """The number divided by a scale, and that scale. The quotient can be squared without overflow or underflow."""
        b = self.b
        sizes = (b(tt.AbsOp, b.tensor(part, b.widest_float)) for part in (self.real, self.imag))
        scale = b(tt.HardtanhOp, b(tt.AddOp, *sizes), **_SCALES)
        return self.map(lambda part: over(b, part, scale)), scale

    def magnitude(self) -> Value:
        unit, scale = self.normalized()
        return self.b(tt.MultiplyOp, self.b(tt.SqrtOp, unit.squared_magnitude()), scale)

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.b, plus(self.b, self.real, other.real), plus(self.b, self.imag, other.imag))

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.b, minus(self.b, self.real, other.real), minus(self.b, self.imag, other.imag))

    def __mul__(self, other: Pair) -> Pair:
        return self.product(lambda x, y: times(self.b, x, y), other)

    def __truediv__(self, other: Pair) -> Pair:
        b = self.b
        if other.is_real:
            return self.map(lambda part: over(b, part, other.real))
        unit, scale = other.normalized()
        divisor = times(b, unit.squared_magnitude(), scale)
        return (self * unit.conj()).map(lambda part: over(b, part, divisor))


def upload_pair(b: Lowering, tensor: Value) -> Pair:
    """A complex torch tensor on the device. If it is a download, this gives the parts behind that."""
    if joined := producer(tensor, tt.JoinComplexOp):
        parts = list(joined.operands)
    elif is_host_constant(tensor):
        shape = shape_of(tensor)
        plain = b.once("clone", shape, dtype_of(tensor), tensor)  # A conjugate view's memory holds other numbers.
        parts = [b.once(part, shape, "f32", plain) for part in ("real", "imag")]
    else:
        parts = list(b.op(tt.SplitComplexOp, tensor).results)
    return Pair(b, *map(b.upload, parts))


def download_pair(b: Lowering, pair: Pair, shape: Shape) -> Value:
    return b(tt.JoinComplexOp, *(b.download(part, shape, "f32") for part in pair.tensors(shape)))
