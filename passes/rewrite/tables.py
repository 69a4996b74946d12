"""Tables of integers that the host works out once, from shapes alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, broadcast, shape_of
from ttc.passes.rewrite.builder import Builder


def _operator(scalar_overload: str, tensor_overload: str, **options: Any) -> Callable[[Table, Table | int], Table]:
    def apply(self: Table, other: Table | int) -> Table:
        if isinstance(other, int):
            return self.call(scalar_overload, self.shape, other, **options)
        return self.call(tensor_overload, broadcast(self.shape, other.shape), other.value, **options)

    return apply


@dataclass(frozen=True)
class Table:
    """A tensor of integers that depend on shapes alone. Its arithmetic builds aten ops, which the host runs once.

    A condition is a table of zeros and ones, so that a product is an `and`.
    """

    b: Builder
    value: SSAValue

    __add__ = _operator("add.Scalar", "add.Tensor")
    __sub__ = _operator("sub.Scalar", "sub.Tensor")
    __mul__ = _operator("mul.Scalar", "mul.Tensor")
    __mod__ = _operator("remainder.Scalar", "remainder.Tensor")
    __floordiv__ = _operator("div.Scalar_mode", "div.Tensor_mode", rounding_mode="floor")

    @classmethod
    def arange(cls, b: Builder, size: int, dim: int, rank: int) -> Table:
        """`range(size)` along `dim`, in a table of `rank` dimensions."""
        numbers = cls(b, b.once("arange.start_step", (size,), "i64", 0, size, 1))
        return numbers.reshape(tuple(size if i == dim else 1 for i in range(rank)))

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    def call(self, overload: str, shape: Shape, *args: Any, **kwargs: Any) -> Table:
        return Table(self.b, self.b.once(overload, shape, "i64", self.value, *args, **kwargs))

    def reshape(self, shape: Shape) -> Table:
        return self.call("reshape", shape, shape)

    def clamp(self, low: int, high: int) -> Table:
        return self.call("clamp", self.shape, low, high)

    def in_range(self, end: int) -> Table:
        """The condition `0 <= self < end`."""
        not_negative = (self + 1).clamp(0, 1)
        too_large = (self - (end - 1)).clamp(0, 1)
        return not_negative - too_large

    def where(self, condition: Table, other: Table | int) -> Table:
        """This table where `condition` holds, and `other` elsewhere."""
        return (self - other) * condition + other

    def transposed(self) -> Table:
        return self.call("permute", self.shape[::-1], (1, 0))

    def upload(self, shape: Shape, dtype: str) -> SSAValue:
        return self.b(tt.FromTorchOp, self.value, shape, dtype)
