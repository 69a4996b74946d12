"""Python literals as attributes, with a text form that loses nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


@dataclass(frozen=True)
class Symbol:
    """A named constant of PyTorch's, such as `torch.float32`."""

    name: str


@dataclass(frozen=True)
class Slot:
    """Stands for the op's operand number `index`."""

    index: int


_WORDS = {"none": None, "true": True, "false": False}
_SEQUENCES = (tuple, list)


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples, in order. Any other value is its own leaf."""
    if isinstance(value, _SEQUENCES):
        for item in value:
            if isinstance(item, _SEQUENCES):
                yield from leaves(item)
            else:
                yield item
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each leaf. Lists become tuples."""
    if isinstance(value, _SEQUENCES):
        return tuple([map_leaves(function, item) if isinstance(item, _SEQUENCES) else function(item) for item in value])
    return function(value)


@lru_cache(4096)
def quoted(text: str) -> str:
    """xDSL prints a string byte by byte, and each op's location repeats the same few."""
    return str(StringAttr(text))


def format_literal(value: Any) -> str:
    match value:
        case None | bool():
            return str(value).lower()
        case int():
            return str(value)
        case float():
            text = ("-" if math.copysign(1, value) < 0 else "") + repr(abs(value))
            return text if "." in text else text.replace("e", ".0e")  # MLIR's floats need a point.
        case complex():
            return f"complex({format_literal(value.real)}, {format_literal(value.imag)})"
        case str():
            return quoted(str(value))
        case Symbol(name):
            return name
        case Slot(index):
            return f"operand({index})"
        case tuple():
            return f"[{', '.join(map(format_literal, value))}]"
    raise TypeError(f"{type(value).__name__} is not a literal")


def _parse_number(parser: AttrParser) -> int | float:
    negative = parser.parse_optional_punctuation("-") is not None
    word = parser.parse_optional_keyword("inf") or parser.parse_optional_keyword("nan")
    number = float(word) if word else parser.parse_optional_number()
    if number is None:
        parser.raise_error("expected a value")
    return -number if negative else number


def parse_literal(parser: AttrParser, parse_operand: Callable[[], Any] = lambda: None) -> Any:
    """Parse what `format_literal` wrote. `parse_operand` gets the first try at each leaf."""
    if (operand := parse_operand()) is not None:
        return operand
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_literal(parser, parse_operand)
    )
    if items is not None:
        return tuple(items)
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    start = parser.pos
    match word := parser.parse_optional_identifier():
        case None:
            return _parse_number(parser)
        case "inf" | "nan":
            return float(word)
        case "none" | "true" | "false":
            return _WORDS[word]
        case "complex":
            with parser.in_parens():
                real = _parse_number(parser)
                parser.parse_punctuation(",")
                return complex(real, _parse_number(parser))
        case "operand":
            with parser.in_parens():
                return Slot(parser.parse_integer(allow_boolean=False, allow_negative=False))
        case _ if word.startswith("torch.") and word.removeprefix("torch.").isidentifier():
            return Symbol(word)
    parser.raise_error(f"expected a value, found '{word}'", start)


@irdl_attr_definition
class LiteralAttr(Data[object]):
    """One argument of a call. Two are equal when they print alike, so 0.0 is neither -0.0 nor 0."""

    name = "tt.literal"

    @cached_property
    def text(self) -> str:
        return format_literal(self.data)

    @cached_property
    def has_slots(self) -> bool:
        return any(isinstance(leaf, Slot) for leaf in leaves(self.data))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LiteralAttr) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> object:
        with parser.in_angle_brackets():
            return parse_literal(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.text}>")


def literal(value: Any) -> LiteralAttr:
    """The attribute for a value. A model repeats its layers, so equal ones are made and spelled only once."""
    return _shared_literal(value, repr(value))


@lru_cache(4096)
def _shared_literal(value: Any, spelling: str) -> LiteralAttr:
    """`spelling` tells apart what Python takes for equal, such as 0, 0.0 and -0.0."""
    return LiteralAttr(value)
