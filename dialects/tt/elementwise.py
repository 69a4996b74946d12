"""Elementwise ops. Booleans are zeros and ones, in whichever dtype the op works in."""

from __future__ import annotations

from typing import Any, TypeVar

from ttc.dialects.call import Parameter
from ttc.dialects.tensors import Shape, broadcast, shape_of
from ttc.dialects.tt.base import FLOATS, NUMBERS, Role, TtOp, operand, require_choice
from ttc.dialects.tt.types import DType

Op = TypeVar("Op", bound=TtOp)

INT32_ONLY = (DType.I32,)
NOT_GRAYSKULL = ("grayskull",)
MAX_BROADCAST_RANK = 6  # The kernels broadcast over no dimension further out.


class ElementwiseOp(TtOp):
    @property
    def inner_rank(self) -> int:
        return 0

    def result_shape(self) -> Shape:
        return broadcast(*map(shape_of, self.operands))


class UnaryOp(ElementwiseOp):
    input = operand(dtypes=FLOATS)


class BinaryOp(ElementwiseOp):
    lhs = operand()
    rhs = operand("Operand")


def _declare(base: type[Op], name: str, members: dict[str, Any]) -> type[Op]:
    return type(name.title().replace("_", "") + "Op", (base,), {"name": f"tt.{name}", **members})


def unary(name: str, dtypes: tuple[DType, ...] = FLOATS, **members: Any) -> type[UnaryOp]:
    return _declare(UnaryOp, name, {"input": operand(dtypes=dtypes), **members})


def binary(name: str, dtypes: tuple[DType, ...] = NUMBERS, **members: Any) -> type[BinaryOp]:
    needs: dict[str, Any] = {"dtypes": dtypes, "max_rank": MAX_BROADCAST_RANK}
    return _declare(BinaryOp, name, {"lhs": operand(**needs), "rhs": operand("Operand", **needs), **members})


def _number(keyword: bool = False) -> Parameter:
    return Parameter("float", keyword=keyword)


AbsOp = unary("abs", NUMBERS)
NegOp = unary("neg", NUMBERS)
ReluOp = unary("relu", NUMBERS)
SignOp = unary("sign")
ReciprocalOp = unary("reciprocal")
SqrtOp = unary("sqrt")
RsqrtOp = unary("rsqrt")
ExpOp = unary("exp")
Expm1Op = unary("expm1")
LogOp = unary("log")
Log1pOp = unary("log1p")
Log2Op = unary("log2")
SinOp = unary("sin")
CosOp = unary("cos")
TanhOp = unary("tanh")
ErfOp = unary("erf")
SigmoidOp = unary("sigmoid")
SiluOp = unary("silu")
HardsigmoidOp = unary("hardsigmoid")
HardswishOp = unary("hardswish")
LeakyReluOp = unary("leaky_relu", negative_slope=_number())
EluOp = unary("elu", alpha=_number(keyword=True))
HardtanhOp = unary("hardtanh", min_val=_number(keyword=True), max_val=_number(keyword=True))
SoftplusOp = unary("softplus", beta=_number(keyword=True), threshold=_number(keyword=True), missing_on=NOT_GRAYSKULL)
MishOp = unary("mish", missing_on=NOT_GRAYSKULL)
CeilOp = unary("ceil", missing_on=NOT_GRAYSKULL)
FloorOp = unary("floor", missing_on=NOT_GRAYSKULL)
TruncOp = unary("trunc", missing_on=NOT_GRAYSKULL)
RoundOp = unary("round", decimals=Parameter("int", 0, keyword=True), missing_on=NOT_GRAYSKULL)
LogicalNotOp = unary("logical_not")
BitwiseNotOp = unary("bitwise_not", INT32_ONLY)

AddOp = binary("add")
SubtractOp = binary("subtract")
RsubOp = binary("rsub")
MultiplyOp = binary("multiply")
DivideOp = binary("divide", FLOATS)
PowOp = binary("pow", FLOATS)
RemainderOp = binary("remainder", INT32_ONLY)  # The float kernel gives -7 for 21 % -7.
FmodOp = binary("fmod", FLOATS, missing_on=NOT_GRAYSKULL)
MaximumOp = binary("maximum")
MinimumOp = binary("minimum")
EqOp = binary("eq")
NeOp = binary("ne")
LtOp = binary("lt")
LeOp = binary("le")
GtOp = binary("gt")
GeOp = binary("ge")
LogicalAndOp = binary("logical_and", FLOATS)
LogicalOrOp = binary("logical_or", FLOATS)
BitwiseAndOp = binary("bitwise_and", INT32_ONLY)
BitwiseOrOp = binary("bitwise_or", INT32_ONLY)
BitwiseXorOp = binary("bitwise_xor", INT32_ONLY)


class GeluOp(UnaryOp):
    name = "tt.gelu"

    variant = Parameter("str", "Accurate", keyword=True)

    def result_shape(self) -> Shape:
        require_choice(self.variant, ("Accurate", "Tanh"))
        return super().result_shape()


class WhereOp(ElementwiseOp):
    """A predicate of another dtype than the values gives wrong results, and so does a value of rank 1."""

    name = "tt.where"

    predicate = operand(role=Role.PREDICATE, dtypes=NUMBERS, min_rank=2, max_rank=5)
    if_true = operand("Operand", dtypes=NUMBERS, min_rank=2, max_rank=5)
    if_false = operand("Operand", dtypes=NUMBERS, min_rank=2, max_rank=5)
