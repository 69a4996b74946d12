"""How a tt op declares itself. The verifier, the legalisers and the emitter all read these declarations."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Self

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import CallOp, Parameter, require
from ttc.dialects.effects import NO_EFFECTS, Effects
from ttc.dialects.literal import leaves
from ttc.dialects.tensors import Shape, is_torch, rank_of, shape_of
from ttc.dialects.tt.types import DType, Layout, Memory, PreparedType, Spec, TensorType, is_ttnn, spec_of

BF16_ONLY = (DType.BF16,)
FLOATS = (DType.BF16, DType.F32)
WEIGHTS = (*FLOATS, DType.BF8)
NUMBERS = (DType.BF16, DType.F32, DType.I32)
INDICES = (DType.U32,)
INTERLEAVED = (Memory.DRAM, Memory.L1)
ON_DEVICE = tuple(memory for memory in Memory if memory != Memory.HOST)

ROUNDED = "rounded"  # An attribute of an op whose float32 operands were rounded to bfloat16.
FIDELITIES = ("HiFi2", "HiFi3", "HiFi4")  # In how many passes the matrix unit multiplies.

ALL_OPS: list[type[TtOp]] = []


class Role(StrEnum):
    DATA = "data"  # All of an op's data share one dtype, which is also its result's.
    PREDICATE = "predicate"  # Zeros and ones, which take the data's dtype.
    INDEX = "index"  # Integers, with a dtype of their own.


@dataclass(kw_only=True)
class Operand(Parameter):
    """A tensor argument, and what ttnn needs of it. The first dtype and the first memory are preferred."""

    role: Role = Role.DATA
    dtypes: tuple[DType, ...] = (*NUMBERS, *INDICES)
    layout: Layout | None = Layout.TILE
    memories: tuple[Memory, ...] = INTERLEAVED
    min_rank: int = 0
    max_rank: int = 8
    whole_tiles: bool = False  # The last dimension must fill whole tiles, and may be extended with zeros.
    padding: float | None = None  # What the tile padding must hold, if it reaches the result.
    padded_dim: int = -1  # The dimension whose padding does.


def operand(kind: str = "Tensor", *, keyword: bool = False, **needs: Any) -> Any:
    return Operand(kind, None, keyword, **needs) if kind.endswith("?") else Operand(kind, keyword=keyword, **needs)


def require_choice(value: str, choices: Sequence[str]) -> None:
    require(value in choices, f"'{value}' is not one of {', '.join(choices)}")


def reshaped(value: SSAValue, shape: Shape) -> Shape:
    fits = math.prod(shape) == math.prod(shape_of(value)) and min(shape, default=1) > 0
    require(fits, f"cannot reshape {list(shape_of(value))} to {list(shape)}")
    return shape


_FIDELITY = Parameter("str", "HiFi4", keyword=True, name="fidelity")
_MEMORY_CONFIG = Parameter("str?", None, keyword=True, name="memory_config")


class TtOp(CallOp):
    """One ttnn call. Its parameters are ttnn's own, and its result types follow from its arguments."""

    ttnn: ClassVar[str]  # The function's name under `ttnn`; by default the op's own.
    missing_on: ClassVar[tuple[str, ...]] = ()  # Targets that have no kernel for it.
    may_view: ClassVar[bool] = False  # The result can be a view of the first operand.
    may_pass_through: ClassVar[bool] = False  # With nothing to do, ttnn can return the first operand itself.
    only_moves: ClassVar[bool] = False  # Each element of the result is one of an operand's, or zero.
    copies_tiles: ClassVar[bool] = False  # The results' rows keep the tile padding that the operand's have.
    takes_compute_config: ClassVar[bool] = False
    takes_memory_config: ClassVar[bool] = True  # If not, the result lies where the first operand does.
    fixed_arguments: ClassVar[dict[str, str]] = {}  # Keywords that every call gets, as Python source.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for parameter, taken in ((_FIDELITY, cls.takes_compute_config), (_MEMORY_CONFIG, cls.takes_memory_config)):
            cls.parameters.pop(parameter.name, None)
            cls.parameters |= {parameter.name: parameter} if taken else {}
        # Among the keywords, tensors read best first.
        order = sorted(cls.parameters.values(), key=lambda p: (p.keyword, p.keyword and not isinstance(p, Operand)))
        cls.parameters = {parameter.name: parameter for parameter in order}
        if "name" in vars(cls):
            cls.ttnn = vars(cls).get("ttnn", cls.name.removeprefix("tt."))
            ALL_OPS.append(cls)

    @classmethod
    def infer(cls, arguments: Mapping[str, Any]) -> Self:
        """Build the op, with the result types that its arguments imply."""
        untyped = cls.call(arguments, ())
        try:
            return cls.call(arguments, untyped.inferred_types())
        finally:
            untyped.drop_all_references()

    def tensors(self) -> Iterator[tuple[Operand, SSAValue]]:
        """Each ttnn tensor among the operands, with what is needed of it."""
        for name, parameter in self.parameters.items():
            if name in self.properties and isinstance(parameter, Operand):
                yield from ((parameter, leaf) for leaf in leaves(self.argument(name)) if is_ttnn(leaf))

    @property
    def aliased_operand(self) -> SSAValue | None:
        """The operand whose buffer the result may share."""
        shares = self.may_view or (self.may_pass_through and self.operands[0].type == self.result.type)
        return self.operands[0] if shares else None

    @property
    def is_view(self) -> bool:
        """Whether the result surely takes no memory of its own."""
        return self.may_view

    def effects(self) -> Effects:
        return NO_EFFECTS if self.results else None

    def is_speculatable(self) -> bool:
        """An index can be out of range, and integer arithmetic can overflow."""
        integers = any(is_ttnn(value) and spec_of(value).dtype == DType.I32 for value in self.results)
        return (self.only_moves or not integers) and all(needs.role != Role.INDEX for needs, _ in self.tensors())

    @property
    def inner_rank(self) -> int | None:
        """How many trailing dimensions the op looks at, if it treats those before them as a batch."""
        return None

    @property
    def buffered_row(self) -> int:
        """How long the rows are that the kernel holds whole in one core's L1, if it does."""
        return 0

    def result_shape(self) -> Shape:
        """Raises `VerifyException` if the arguments do not fit together."""
        return shape_of(self.operands[0])

    def result_spec(self) -> Spec:
        """The result of the op once it is legal, but with its data's dtype, whatever that is."""
        data = [(needs, spec_of(value)) for needs, value in self.tensors() if needs.role == Role.DATA]
        needs, first = (data or [(needs, spec_of(value)) for needs, value in self.tensors()])[0]
        dtype = DType.F32 if any(spec.dtype == DType.F32 for _, spec in data) else first.dtype
        memory = self.chosen_memory or self.default_memory(needs, first)
        return Spec(self.result_shape(), dtype, needs.layout or first.layout, memory, self.has_split_operand)

    @property
    def has_split_operand(self) -> bool:
        return any(spec_of(value).split for value in self.operands if is_ttnn(value))

    @property
    def chosen_memory(self) -> Memory | None:
        if (name := self.argument("memory_config") if self.takes_memory_config else None) is None:
            return None
        require_choice(name, INTERLEAVED)
        return Memory(name)

    def default_memory(self, needs: Operand, first: Spec) -> Memory:
        return first.memory if first.memory in needs.memories else needs.memories[0]

    def inferred_types(self) -> Sequence[Attribute]:
        return [TensorType(self.result_spec())]

    def verify_operand(self, value: SSAValue) -> None:
        require(not is_torch(value), "ttnn needs its own tensor here, not a torch tensor; use tt.from_torch")
        require(is_ttnn(value), f"needs a !tt.tensor, not {value.type}")

    def verify_(self) -> None:
        super().verify_()
        for value in self.operands:
            self.verify_operand(value)
        if self.takes_compute_config:
            require_choice(self.argument("fidelity"), FIDELITIES)
        inferred = tuple(self.inferred_types())
        require(self.result_types == inferred, f"the result must be ({', '.join(map(str, inferred))})")

    def check_dims(self, *dims: int) -> None:
        """Dimensions count from the end, so that they survive a change of rank."""
        rank = rank_of(self.operands[0])
        require(all(-rank <= dim < 0 for dim in dims), f"a dimension must be between {-rank} and -1")
        require(len(set(dims)) == len(dims), "a dimension is repeated")


def is_prepared(value: SSAValue) -> bool:
    return isinstance(value.type, PreparedType)
