"""The base of every aten and tt op: a call with named arguments.

    %y = aten.add.Tensor(%x, 2.5, alpha=3) : tensor<4xf32>

Each argument is a property that holds a literal, with a `Slot` wherever a tensor goes. One form
thus covers optional tensors, lists of tensors, and numbers that stand in for tensors.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, cast

from xdsl.interfaces import ConditionallySpeculatableInterface, HasCanonicalizationPatternsInterface
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.pattern_rewriter import RewritePattern
from xdsl.printer import Printer
from xdsl.traits import MemoryEffect
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.effects import Effects
from ttc.dialects.literal import LiteralAttr, Slot, format_literal, leaves, literal, map_leaves, parse_literal
from ttc.dialects.tensors import is_number

Op = TypeVar("Op", bound=Operation)

REQUIRED: Any = object()  # The default of a parameter that has none.

_NUMBER = (int, float, complex)
# The literals that each kind of parameter accepts.
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "Tensor": (),
    "Value": (),
    "Operand": _NUMBER,
    "Scalar": _NUMBER,
    "float": (int, float),
    "int": (int,),
    "bool": (bool,),
    "str": (str,),
}
_TAKES_TENSORS = ("Tensor", "Operand", "Value", "Any")
_TAKES_NO_NUMBERS = ("Tensor", "str")


def require(condition: object, rule: str) -> None:
    """Fail verification with the message `rule`, unless `condition` holds."""
    if not condition:
        raise VerifyException(rule)


def producer(value: Any, kind: type[Op]) -> Op | None:
    """The op that gives `value`, if it is of that kind."""
    return value.op if type(value) is OpResult and isinstance(value.op, kind) else None


@cache
def _slot_literal(index: int) -> LiteralAttr:
    return LiteralAttr(Slot(index))


def _conforms(value: Any, kind: str) -> bool:
    """Whether an argument is of the type that a parameter's `kind` spells."""
    if kind.endswith("?"):
        return value is None or _conforms(value, kind[:-1])
    if kind.endswith("[]"):
        return isinstance(value, tuple) and all(_conforms(item, kind[:-2]) for item in value)
    if isinstance(value, SSAValue):
        return kind not in _TAKES_NO_NUMBERS if is_number(value) else kind in _TAKES_TENSORS
    return isinstance(value, _PYTHON_TYPES.get(kind, object))


@dataclass
class Parameter:
    """Declares an argument, and reads it when used as a class attribute.

    `kind` is written as in PyTorch's schemas: `int`, `Tensor?`, `int[]`. An `Operand` is a tensor or a number,
    and a `Value` is the same but never a literal.
    """

    kind: str
    default: Any = REQUIRED
    keyword: bool = False
    name: str = field(default="", kw_only=True)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: CallOp | None, owner: type) -> Any:
        return self if op is None else op.argument(self.name)


class _ListedEffects(MemoryEffect):
    """Forwards to `CallOp.effects`, as xDSL's interfaces forward their traits to the op."""

    @classmethod
    def get_effects(cls, op: Operation) -> Effects:
        return cast(CallOp, op).effects()


class CallOp(ConditionallySpeculatableInterface, HasCanonicalizationPatternsInterface):
    """An op whose `Parameter`s give its arguments, its syntax and its verifier.

    By default it may have any effect and may fail, so no pass moves or merges it.
    """

    traits = traits_def(
        _ListedEffects(), *ConditionallySpeculatableInterface.traits, *HasCanonicalizationPatternsInterface.traits
    )
    parameters: ClassVar[dict[str, Parameter]] = {}
    region_names: ClassVar[tuple[str, ...]] = ()
    # The attributes that passes may read from the op. The verifier checks their types.
    attribute_types: ClassVar[dict[str, type[Attribute]]] = {}

    def __init_subclass__(cls) -> None:
        """Collect the parameters: those of the bases, those given as a dict, and those declared as attributes."""
        parameters: dict[str, Parameter] = {}
        for kind in (*cls.__bases__, cls):
            parameters |= vars(kind).get("parameters", {})
        parameters |= {name: value for name, value in vars(cls).items() if isinstance(value, Parameter)}
        cls.parameters = parameters

    @classmethod
    def bind(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Name the arguments of a Python-style call."""
        if len(args) > len(cls.parameters):
            raise VerifyException(f"takes at most {len(cls.parameters)} arguments, not {len(args)}")
        named = dict(zip(cls.parameters, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise VerifyException(f"argument '{min(twice)}' is given twice")
        return {**named, **kwargs}

    @classmethod
    def call(cls, arguments: Mapping[str, Any], result_types: Sequence[Attribute]) -> Self:
        """Build the op from named arguments. An argument that equals its default is not stored."""
        operands: list[SSAValue] = []

        def to_slot(leaf: Any) -> Any:
            if not isinstance(leaf, SSAValue):
                return leaf
            operands.append(leaf)
            return Slot(len(operands) - 1)

        cls._check_names(arguments)
        properties = {}
        for name, parameter in cls.parameters.items():
            value = arguments.get(name, parameter.default)
            if type(value) is OpResult:  # The usual case, in fewer steps.
                properties[name] = _slot_literal(len(operands))
                operands.append(value)
            elif value is not parameter.default:
                given = literal(map_leaves(to_slot, value))
                if parameter.default is REQUIRED or given.text != format_literal(parameter.default):
                    properties[name] = given
        return cls.create(operands=operands, result_types=result_types, properties=properties)

    @classmethod
    def _check_names(cls, given: Mapping[str, Any]) -> None:
        if unknown := given.keys() - cls.parameters.keys():
            raise VerifyException(f"has no argument '{min(unknown)}'; it takes {', '.join(cls.parameters)}")
        for name, parameter in cls.parameters.items():
            if parameter.default is REQUIRED and name not in given:
                raise VerifyException(f"needs the argument '{name}'")

    def argument(self, name: str) -> Any:
        """The argument as Python data, with SSA values in place of its slots."""
        given = self.properties.get(name)
        if type(given) is not LiteralAttr:  # This is the compiler's hottest function.
            return self.parameters[name].default
        if type(given.data) is Slot:
            return tuple.__getitem__(self._operands, given.data.index)  # xDSL's own indexing takes three calls.
        if not given.has_slots:
            return given.data
        return map_leaves(lambda leaf: self.operands[leaf.index] if isinstance(leaf, Slot) else leaf, given.data)

    @property
    def arguments(self) -> dict[str, Any]:
        """Every argument in order, defaults included."""
        given = self.properties
        return {name: self.argument(name) if name in given else each.default for name, each in self.parameters.items()}

    def set_literals(self, **changes: Any) -> None:
        """Change arguments that hold no operand, in place."""
        for name, value in changes.items():
            self.properties.pop(name, None)
            given = literal(value)
            if given.text != format_literal(self.parameters[name].default):
                self.properties[name] = given

    def spelled_arguments(self) -> list[tuple[str | None, Any]]:
        """The arguments as a caller writes them: no defaults, and a keyword only where one is needed."""
        spelled: list[tuple[str | None, Any]] = []
        positional = True
        for name, parameter in self.parameters.items():
            positional = positional and name in self.properties and not parameter.keyword
            if name in self.properties:
                spelled.append((None if positional else name, self.argument(name)))
        return spelled

    @property
    def result(self) -> OpResult:
        (result,) = self.results
        return result

    def effects(self) -> Effects:
        """What the op does besides giving its results, or None if that is unknown."""
        return None

    def is_speculatable(self) -> bool:
        """Whether no values of the operands make the op fail, so that it may run where the model would not run it."""
        return False

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return ()

    def verify_(self) -> None:
        self._check_names(self.properties)
        literals = [given.data for given in self.properties.values() if isinstance(given, LiteralAttr)]
        slots = [leaf.index for leaf in leaves(literals) if isinstance(leaf, Slot)]
        require(sorted(slots) == list(range(len(self.operands))), "the arguments must name each operand once")
        for name, given in self.properties.items():
            kind = self.parameters[name].kind
            if not isinstance(given, LiteralAttr) or not _conforms(self.argument(name), kind):
                raise VerifyException(f"argument '{name}' must be of type {kind}")
        for name, attribute in self.attributes.items():
            expected = self.attribute_types.get(name, Attribute)
            require(isinstance(attribute, expected), f"attribute '{name}' cannot be {attribute}")
        if len(self.regions) != len(self.region_names) or self.successors:
            raise VerifyException(f"takes {len(self.region_names) or 'no'} regions, and no successors")

    def print(self, printer: Printer) -> None:
        def print_value(value: Any) -> None:
            if isinstance(value, SSAValue):
                printer.print_ssa_value(value)
            elif isinstance(value, tuple):
                with printer.in_square_brackets():
                    printer.print_list(value, print_value)
            else:
                printer.print_string(format_literal(value))

        def print_argument(argument: tuple[str | None, Any]) -> None:
            keyword, value = argument
            printer.print_string(f"{keyword}=" if keyword else "")
            print_value(value)

        with printer.in_parens():
            printer.print_list(self.spelled_arguments(), print_argument)
        printer.print_op_attributes(self.attributes)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        args: list[Any] = []
        kwargs: dict[str, Any] = {}

        def parse_operand() -> SSAValue | None:
            if (operand := parser.parse_optional_unresolved_operand()) is None:
                return None
            values = parser.ssa_values.get(operand.operand_name, ())
            if operand.index >= len(values):
                parser.raise_error(f"%{operand.operand_name} is used before it is defined", operand.span)
            return values[operand.index]

        def parse_argument() -> None:
            keyword = next((name for name in cls.parameters if parser.parse_optional_keyword(name)), None)
            if keyword is None and not kwargs:
                args.append(parse_literal(parser, parse_operand))
            elif keyword is None or keyword in kwargs:
                parser.raise_error(f"expected an argument of {cls.name}: {', '.join(cls.parameters)}")
            else:
                parser.parse_punctuation("=")
                kwargs[keyword] = parse_literal(parser, parse_operand)

        start = parser.pos
        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        attributes = parser.parse_optional_attr_dict()
        types = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        try:
            op = cls.call(cls.bind(args, kwargs), types)
        except VerifyException as error:
            parser.raise_error(f"{cls.name} {error}", start)
        op.attributes = attributes
        return op
