"""How a tt op declares its call. The verifier, the legalisers and the emitter all read these declarations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeVar, cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, OpResult, SSAValue, SSAValues
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.call import CallOp, Parameter, require
from ttc.dialects.effects import NO_EFFECTS, Effects
from ttc.dialects.literal import LiteralAttr, Slot, leaves
from ttc.dialects.tensors import Shape, is_torch, rank_of, shape_of
from ttc.dialects.tt.parameters import Choice, Operand, Role, require_choice
from ttc.dialects.tt.types import INTERLEAVED, TTNN_DTYPES, DType, Memory, Place, Spec, TensorType, is_ttnn, spec_of

Answer = TypeVar("Answer")

ROUNDED = "rounded"  # An attribute of an op whose float32 operands were rounded to bfloat16.
FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")  # The matrix unit multiplies in one to four passes.

_UNASKED = object()
_FIDELITY = Parameter("str", "HiFi4", keyword=True, name="fidelity")
_FAST_MATH = Parameter("bool", False, keyword=True, name="fast_math")
_RESULT_DTYPE = Choice("str?", None, keyword=True, name="result_dtype", spellings=TTNN_DTYPES)
_MEMORY_CONFIG = Parameter("str?", None, keyword=True, name="memory_config")


def reshaped(value: SSAValue, shape: Shape) -> Shape:
    """Verify that `value` can be reshaped to `shape`, and return `shape`."""
    fits = math.prod(shape) == math.prod(shape_of(value)) and min(shape, default=1) > 0
    require(fits, f"cannot reshape {list(shape_of(value))} to {list(shape)}")
    return shape


def named_place(name: str, others: Sequence[Memory] = INTERLEAVED) -> Place:
    """The place that an argument spells: shards that are stated, or one of the other memories."""
    place = Place.parse(name)
    if place is None or place.shards is None:
        require_choice(name, others)
    assert place is not None
    return place


def stated_shards(name: str | None) -> Place | None:
    """The place that an argument spells, if it states shards."""
    place = Place.parse(name) if name else None
    return place if place and place.shards else None


def _print_order(parameter: Parameter) -> int:
    """Positional arguments come first, then the tensors among the keywords, and then the other keywords."""
    if not parameter.keyword:
        return 0
    return 1 if isinstance(parameter, Operand) else 2


@lru_cache(16384)
def _shared_answers(*form: Hashable) -> dict[Hashable, Any]:
    """The answers so far for the ops of one class, with the same literals and types of operands."""
    return {}


class TtnnCall(CallOp):
    """One ttnn call. Its parameters are ttnn's own, and its result types follow from its arguments."""

    ttnn: ClassVar[str]  # The function's name under `ttnn`; by default the op's own.
    calls_ttnn: ClassVar[bool] = True  # If not, it is emitted as plain Python.
    missing_on: ClassVar[tuple[str, ...]] = ()  # Targets that have no kernel for it.
    may_view: ClassVar[bool] = False  # The result can be a view of the first operand.
    may_pass_through: ClassVar[bool] = False  # With nothing to do, ttnn can return the first operand itself.
    only_moves: ClassVar[bool] = False  # Each element of the result is one of an operand's, or zero.
    copies_tiles: ClassVar[bool] = False  # The results' rows keep the tile padding that the operand's have.
    takes_compute_config: ClassVar[bool] = False  # If so, the op has the argument `fidelity`.
    takes_fast_math: ClassVar[bool] = False  # If so, `fast_math` lets it multiply in fewer passes, and sum in 16 bits.
    takes_result_dtype: ClassVar[bool] = False  # If so, `result_dtype` can give the result another than its data's.
    can_mix_floats: ClassVar[bool] = False  # With a `result_dtype`, it can read bfloat16 beside float32.
    takes_memory_config: ClassVar[bool] = True  # If not, the result lies where the first operand does.
    fixed_arguments: ClassVar[dict[str, str]] = {}  # Keywords that every call gets, as Python source.
    attribute_types = {ROUNDED: UnitAttr}

    # What is kept from one question to the next. xDSL makes a new tuple of operands whenever one of them changes.
    _kept_for: object = None
    _tensors: Sequence[tuple[Operand, SSAValue]]
    _answers: dict[Hashable, Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for parameter, is_taken in (
            (_FIDELITY, cls.takes_compute_config),
            (_FAST_MATH, cls.takes_fast_math),
            (_RESULT_DTYPE, cls.takes_result_dtype),
            (_MEMORY_CONFIG, cls.takes_memory_config),
        ):
            cls.parameters.pop(parameter.name, None)
            if is_taken:
                cls.parameters[parameter.name] = parameter
        cls.parameters = {parameter.name: parameter for parameter in sorted(cls.parameters.values(), key=_print_order)}
        if "name" in vars(cls):
            cls.ttnn = vars(cls).get("ttnn", cls.name.partition(".")[2])

    @classmethod
    def infer(cls, arguments: Mapping[str, Any]) -> Self:
        """Build the op, with the result types that its arguments imply."""
        op = cls.call(arguments, ())
        try:
            types = op.ask_once(cls.inferred_types)
            op.results = SSAValues([OpResult(kind, op, index) for index, kind in enumerate(types)])
        except Exception:
            op.drop_all_references()
            raise
        return op

    def with_arguments(self, **changes: Any) -> Self:
        """A new op like this one, with some arguments changed. It keeps the location, and so the identity."""
        new = self.infer(self.arguments | changes)
        new.attributes, new.location = dict(self.attributes), self.location
        return new

    def tensors(self) -> Iterator[tuple[Operand, SSAValue]]:
        """Each ttnn tensor among the operands, after the `Operand` that says what ttnn needs of it."""
        if self._kept_for is not self._operands:
            self._refresh()
        return iter(self._tensors)

    def ask_once(self, question: Callable[..., Answer], *args: Hashable) -> Answer:
        """`question(self, *args)`, which may read only the op's literals and the types of its operands.

        A model repeats its layers, so all the ops that agree in those share the answer.
        """
        if self._kept_for is not self._operands:
            self._refresh()
        answer = self._answers.get((question, args), _UNASKED)
        if answer is _UNASKED:
            answer = self._answers[question, args] = question(self, *args)
        return cast(Answer, answer)

    def set_literals(self, **changes: Any) -> None:
        super().set_literals(**changes)
        self._kept_for = None

    def _refresh(self) -> None:
        operands = self._kept_for = self._operands
        literals = [(name, getattr(given, "text", given)) for name, given in self.properties.items()]
        self._answers = _shared_answers(type(self), *literals, *[value.type for value in operands])
        if "tensors" not in self._answers:
            self._answers["tensors"] = list(self._tensor_slots())
        listed = list(operands)
        self._tensors = [(needs, listed[index]) for needs, index in self._answers["tensors"]]

    def _tensor_slots(self) -> Iterator[tuple[Operand, int]]:
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Operand) and isinstance(given := self.properties.get(name), LiteralAttr):
                slots = (leaf.index for leaf in leaves(given.data) if isinstance(leaf, Slot))
                yield from ((parameter, index) for index in slots if is_ttnn(self.operands[index]))

    def effects(self) -> Effects:
        return NO_EFFECTS if self.results else None

    def is_speculatable(self) -> bool:
        """True unless the op takes indices, which can be out of range, or computes integers, which can overflow."""
        integers = any(is_ttnn(value) and spec_of(value).dtype == DType.I32 for value in self.results)
        return (self.only_moves or not integers) and all(needs.role != Role.INDEX for needs, _ in self.tensors())

    @property
    def inner_rank(self) -> int | None:
        """How many trailing dimensions the op works on, or None if those before them cannot be merged into one."""
        return None

    @property
    def buffered_row(self) -> int:
        """How long the rows are that the kernel holds whole in one core's L1, or zero if it holds none."""
        return 0

    def result_shape(self) -> Shape:
        """The shape of the result. Raises `VerifyException` if the arguments do not fit together."""
        return shape_of(self.operands[0])

    def result_spec(self) -> Spec:
        """The result as it will be once the op is legal, except that it keeps the dtype that the data has now."""
        tensors = [(needs, spec_of(value)) for needs, value in self.tensors()]
        data = [(needs, spec) for needs, spec in tensors if needs.role == Role.DATA]
        needs, first = (data or tensors)[0]
        dtype = DType.F32 if any(spec.dtype == DType.F32 for _, spec in data) else first.dtype
        if self.takes_result_dtype and (chosen := self.argument("result_dtype")):
            dtype = DType(chosen)
        place = self.chosen_place or Place(self.default_memory(needs, first))
        return Spec(self.result_shape(), dtype, needs.layout or first.layout, split=self.has_split_operand).at(place)

    @property
    def has_split_operand(self) -> bool:
        return any(spec_of(value).split for value in self.operands if is_ttnn(value))

    @property
    def chosen_place(self) -> Place | None:
        """The place that the argument `memory_config` asks for, if there is one."""
        if not self.takes_memory_config or (name := self.argument("memory_config")) is None:
            return None
        return named_place(name)

    def default_memory(self, needs: Operand, first: Spec) -> Memory:
        """Where ttnn puts the result without a `memory_config`. `first` is the first operand that holds data."""
        return first.memory if first.memory in needs.memories else needs.memories[0]

    def inferred_types(self) -> Sequence[Attribute]:
        return [TensorType(self.result_spec())]

    def verify_operand(self, value: SSAValue) -> None:
        require(not is_torch(value), "ttnn needs its own tensor here, not a torch tensor; use tt.from_torch")
        if not is_ttnn(value):
            raise VerifyException(f"needs a !tt.tensor, not {value.type}")

    def verify_(self) -> None:
        super().verify_()
        for value in self.operands:
            self.verify_operand(value)
        for name in self.properties:
            if isinstance(parameter := self.parameters[name], Choice):
                for word in leaves(self.argument(name)):
                    if word is not None:
                        parameter.spelling(word)
        if self.takes_compute_config:
            require_choice(self.argument("fidelity"), FIDELITIES)
        inferred = tuple(self.ask_once(type(self).inferred_types))
        if self.result_types != inferred:
            raise VerifyException(f"the result must be ({', '.join(map(str, inferred))})")

    def check_dims(self, *dims: int) -> None:
        """Verify that these are distinct dimensions. They count from the end, so as to survive a change of rank."""
        rank = rank_of(self.operands[0])
        require(all(-rank <= dim < 0 for dim in dims), f"a dimension must be between {-rank} and -1")
        require(len(set(dims)) == len(dims), "a dimension is repeated")
