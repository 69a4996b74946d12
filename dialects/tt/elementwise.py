"""Elementwise ops. Booleans are zeros and ones, in whichever dtype the op works in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, broadcast, shape_of
from ttc.dialects.tt.activation import ACTIVATIONS
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.declaration import stated_shards
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import own_shards
from ttc.dialects.tt.parameters import (
    ALL_FLOATS,
    BF16_ONLY,
    FLOATS,
    NUMBERS,
    BinaryActivation,
    Choice,
    Operand,
    Role,
    operand,
    require_choice,
)
from ttc.dialects.tt.target import NOT_GRAYSKULL, Target
from ttc.dialects.tt.timing.rates import function_time
from ttc.dialects.tt.timing.streams import stream_time
from ttc.dialects.tt.types import (
    IN_L1,
    INTERLEAVED,
    ON_DEVICE,
    SHARDED,
    DType,
    Memory,
    Place,
    Spec,
    is_ttnn,
    spec_of,
    tile_bytes,
)

Op = TypeVar("Op", bound=TtOp)

INT32_ONLY = (DType.I32,)
_GELUS = {"Accurate": "gelu", "Tanh": "gelu_tanh", "FastLut": "gelu_fast"}  # ttnn's variants, as activations.
_GELU_VARIANTS = {name: f"ttnn.GeluVariant.{name}" for name in _GELUS}
_COSTS_LIKE = {"plus": "multiply", "times": "multiply", "square": "multiply"}
MAX_BROADCAST_RANK = 6  # The kernels broadcast over no dimension further out.


class ElementwiseOp(TtOp):
    """An op that computes each element by itself. Its operands broadcast against each other, as in PyTorch."""

    @property
    def inner_rank(self) -> int:
        return 0

    def result_shape(self) -> Shape:
        return broadcast(*map(shape_of, self.operands))

    def default_memory(self, needs: Operand, first: Spec) -> Memory:
        """ttnn shards the result like its sharded operand. With two kinds of shard, its choice is not known."""
        sharded = {spec_of(value).memory for _, value in self.tensors()} & set(SHARDED.values()) & set(needs.memories)
        require(len(sharded) < 2, "needs a memory_config, since its operands are sharded in different ways")
        return sharded.pop() if sharded else super().default_memory(needs, first)

    def readable_memories(self, operand: SSAValue) -> set[Memory]:
        """An operand that is broadcast cannot be sharded."""
        memories = super().readable_memories(operand)
        return memories if shape_of(operand) == shape_of(self.result) else memories - set(SHARDED.values())

    def dimension_labels(self) -> Signature:
        return self.splits_except()

    def configs(self, target: Target) -> list[Config]:
        """Floats can also be in shards, with each operand that is not broadcast sharded alike."""
        result = spec_of(self.result)
        reads_shards = all(Memory.L1_BLOCK_SHARDED in needs.memories for needs, _ in self.tensors())
        first_is_whole = shape_of(self.operands[0]) == result.shape
        place = own_shards(result, target) if reads_shards and first_is_whole and result.dtype in ALL_FLOATS else None
        return [*([Config({"memory_config": str(place)})] if place else []), *super().configs(target)]

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place | None:
        place = stated_shards(arguments.get("memory_config"))
        return place if place and shape_of(arguments[needs.name]) == shape_of(self.result) else None

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        return sum(2 * tile_bytes(x.dtype) for x in run.tensors)

    @property
    def functions(self) -> tuple[str, ...]:
        """What the vector unit computes for each tile."""
        return (self.ttnn,)

    def time(self, run: Run, target: Target) -> float:
        """Unless all the tensors are sharded alike, the kernel fetches each tile as if it were on another core."""
        tensors = run.tensors
        if len({x.place for x in tensors}) > 1:
            tensors = tuple(x.at(IN_L1) if x.is_sharded else x for x in tensors)
        return stream_time("elementwise", tensors, target, function_time(self.functions, target))


class UnaryOp(ElementwiseOp):
    """The ttnn function of the same name, on each element.

    %y = tt.exp(%x) : !tt.tensor<2x3xf32, tile, dram>
    """

    input = operand(dtypes=FLOATS, memories=ON_DEVICE)

    @property
    def as_activation(self) -> str | None:
        """The op's name among the activations that other kernels can apply, if it is one."""
        if self.ttnn == "hardtanh" and (self.argument("min_val"), self.argument("max_val")) == (0, 6):
            return "relu6"
        return self.ttnn if self.ttnn in ACTIVATIONS else None


class BinaryOp(ElementwiseOp):
    """The ttnn function of the same name, on each pair of elements. The second operand may be a number.

    %y = tt.maximum(%x, 0.5) : !tt.tensor<2x3xf32, tile, dram>
    """

    lhs = operand()
    rhs = operand("Operand")


class ArithmeticOp(BinaryOp):
    """A binary op that can apply activations to each float operand first, and to its result.

    %z = tt.add(%x, %y, activations=["relu"]) : !tt.tensor<2x3xf32, tile, dram>
    """

    input_tensor_a_activations = BinaryActivation("str[]", (), keyword=True, spellings=ACTIVATIONS)
    input_tensor_b_activations = BinaryActivation("str[]", (), keyword=True, spellings=ACTIVATIONS)
    activations = BinaryActivation("str[]", (), keyword=True, spellings=ACTIVATIONS)
    overwrites = Parameter("str?", None, keyword=True)  # The operand whose buffer the result takes.

    @property
    def all_activations(self) -> tuple[str, ...]:
        return *self.input_tensor_a_activations, *self.input_tensor_b_activations, *self.activations

    @property
    def functions(self) -> tuple[str, ...]:
        """In bfloat8, the matrix unit does the arithmetic, as fast as a sum."""
        is_narrow = any(spec_of(value).dtype == DType.BF8 for value in self.operands)
        return "add" if is_narrow else self.ttnn, *(_COSTS_LIKE.get(x.split()[0], x) for x in self.all_activations)

    def verify_(self) -> None:
        super().verify_()
        if self.overwrites is not None:
            require_choice(self.overwrites, ("lhs", "rhs"))
            taken = self.argument(self.overwrites)
            require(is_ttnn(taken) and taken.type == self.result.type, "can only overwrite a tensor like its result")


def _declare(base: type[Op], name: str, members: dict[str, Any]) -> type[Op]:
    return type(name.title().replace("_", "") + "Op", (base,), {"name": f"tt.{name}", **members})


def unary(name: str, dtypes: tuple[DType, ...] = FLOATS, **members: Any) -> type[UnaryOp]:
    """Declare the `UnaryOp` `tt.<name>`. `members` are further attributes of its class."""
    return _declare(UnaryOp, name, {"input": operand(dtypes=dtypes, memories=ON_DEVICE), **members})


def _operands(dtypes: tuple[DType, ...], memories: tuple[Memory, ...]) -> dict[str, Any]:
    needs: dict[str, Any] = {"dtypes": dtypes, "memories": memories, "max_rank": MAX_BROADCAST_RANK}
    return {"lhs": operand(**needs), "rhs": operand("Operand", **needs)}


def binary(name: str, dtypes: tuple[DType, ...] = NUMBERS, **members: Any) -> type[BinaryOp]:
    """Declare the `BinaryOp` `tt.<name>`. `members` are further attributes of its class."""
    return _declare(BinaryOp, name, _operands(dtypes, INTERLEAVED) | members)


def arithmetic(name: str, dtypes: tuple[DType, ...] = NUMBERS, **members: Any) -> type[ArithmeticOp]:
    """Declare the `ArithmeticOp` `tt.<name>`. `members` are further attributes of its class."""
    return _declare(ArithmeticOp, name, _operands(dtypes, ON_DEVICE) | members)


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
Log10Op = unary("log10")
Exp2Op = unary("exp2")
SinOp = unary("sin")
CosOp = unary("cos")
TanOp = unary("tan")
AsinOp = unary("asin")
AcosOp = unary("acos")
AtanOp = unary("atan")
SinhOp = unary("sinh")
CoshOp = unary("cosh")
AsinhOp = unary("asinh")
AcoshOp = unary("acosh")
AtanhOp = unary("atanh")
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
IsnanOp = unary("isnan")
IsinfOp = unary("isinf")
SignbitOp = unary("signbit")
LogicalNotOp = unary("logical_not")
BitwiseNotOp = unary("bitwise_not", INT32_ONLY)

AddOp = arithmetic("add", (*NUMBERS, DType.BF8), takes_result_dtype=True)
SubtractOp = arithmetic("subtract", takes_result_dtype=True)
RsubOp = binary("rsub")
MultiplyOp = arithmetic("multiply", (*NUMBERS, DType.BF8), takes_result_dtype=True, can_mix_floats=True)
DivideOp = arithmetic("divide", FLOATS)
DivOp = binary("div", INT32_ONLY, rounding_mode=Parameter("str", keyword=True))
Atan2Op = binary("atan2", FLOATS)
PowOp = binary("pow", FLOATS)
RemainderOp = binary("remainder", INT32_ONLY)  # The float kernel gives -7 for 21 % -7.
FmodOp = binary("fmod", missing_on=NOT_GRAYSKULL)
MaximumOp = binary("maximum")
MinimumOp = binary("minimum")
EqOp = binary("eq", takes_result_dtype=True)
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
BitwiseLeftShiftOp = binary("bitwise_left_shift", INT32_ONLY)
BitwiseRightShiftOp = binary("bitwise_right_shift", INT32_ONLY)


class GeluOp(UnaryOp):
    """GELU: exact, with PyTorch's tanh approximation, or in twelve straight pieces.

    %y = tt.gelu(%x, variant="Tanh") : !tt.tensor<2x3xf32, tile, dram>
    """

    name = "tt.gelu"

    variant = Choice("str", "Accurate", keyword=True, spellings=_GELU_VARIANTS)

    @property
    def as_activation(self) -> str:
        return _GELUS[self.variant]

    @property
    def functions(self) -> tuple[str, ...]:
        return (self.as_activation,)


class ActivationGradientOp(ElementwiseOp):
    """`gradient` times the activation's slope at `input`.

    %dx = tt.silu_bw(%dy, %x) : !tt.tensor<2x3xf32, tile, dram>
    """

    gradient = operand(dtypes=FLOATS)
    input = operand(dtypes=FLOATS)

    def result_shape(self) -> Shape:
        require(shape_of(self.gradient) == shape_of(self.input), "the gradient must have the input's shape")
        return shape_of(self.input)


class SiluGradientOp(ActivationGradientOp):
    """Only saved IR has it: ttnn takes six ops for it, and the lowering four."""

    name = "tt.silu_bw"


class GeluGradientOp(ActivationGradientOp):
    name = "tt.gelu_bw"

    variant = Choice("str", "Accurate", keyword=True, spellings=_GELU_VARIANTS)


class DropOp(ElementwiseOp):
    """Dropout, in either direction: zero where `noise` is negative, and elsewhere `input` times `scale` as a bfloat16.

    %y = tt.drop(%x, %noise, scale=1.25) : !tt.tensor<2x3xbf16, tile, dram>
    """

    name = "tt.drop"
    ttnn = "multiply"

    input = operand(dtypes=BF16_ONLY, memories=ON_DEVICE)
    noise = operand(dtypes=BF16_ONLY, memories=ON_DEVICE)
    scale = _number(keyword=True)

    def result_shape(self) -> Shape:
        require(shape_of(self.noise) == shape_of(self.input), "the noise must have the input's shape")
        return shape_of(self.input)

    @property
    def functions(self) -> tuple[str, ...]:
        return ("gez", "multiply", "multiply")


class WhereOp(ElementwiseOp):
    """`if_true` where the predicate is not zero, and else `if_false`.

        %y = tt.where(%p, %x, 0.0) : !tt.tensor<2x3xf32, tile, dram>

    A predicate of another dtype than the values gives wrong results (tt-metal#17998), and so does a value of rank 1.
    """

    name = "tt.where"

    predicate = operand(role=Role.PREDICATE, dtypes=NUMBERS, min_rank=2, max_rank=5)
    if_true = operand("Operand", dtypes=NUMBERS, min_rank=2, max_rank=5)
    if_false = operand("Operand", dtypes=NUMBERS, min_rank=2, max_rank=5)
