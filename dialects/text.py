"""Read, verify and write modules, with one-line errors that name a place."""

from __future__ import annotations

import copy
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import StringIO
from typing import IO, Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    Builtin,
    FileLineColLoc,
    IntAttr,
    IntegerType,
    ModuleOp,
    NameLoc,
    StringAttr,
    UnknownLoc,
)
from xdsl.dialects.func import Func
from xdsl.ir import Attribute, Block, Operation, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from ttc.dialects import aten, tt
from ttc.dialects.literal import quoted
from ttc.dialects.origin import Origin, source_location
from ttc.errors import TtcError, printable

MAX_BYTES = 32 * 2**20  # BERT's IR has a hundredth of that.
MAX_DEPTH = 64  # Of brackets, of all kinds together.
MAX_ALIAS = 2**12  # Characters, with the aliases in it written out.

_STRING, _COMMENT = r'"(?:[^"\\\n]++|\\.)*+"?', r"//.*"
# Strings, comments and arrows are matched so that the brackets in them do not count.
_BRACKETS = re.compile(rf"{_STRING}|{_COMMENT}|->|(?P<open>[(\[{{<])|(?P<close>[)\]}}>])")
_BLANK = re.compile(rf"(?:\s++|{_COMMENT})*+")

# Inside `opened`: where each op stands in the file, by the `id` of its location, which its replacements inherit.
_places: ContextVar[dict[int, FileLineColLoc] | None] = ContextVar("places", default=None)


class TtcContext(Context):
    """Knows the builtin, func, aten and tt dialects."""

    def __init__(self) -> None:
        super().__init__()
        for dialect in (Builtin, Func, aten.Aten, tt.Tt):
            self.load_dialect(dialect)

    def get_optional_op(self, name: str, **options: Any) -> type[Operation] | None:
        dialect, _, overload = name.partition(".")
        if dialect == "aten" and overload in aten.schemas():
            return aten.op(overload)
        return tt.ALL_OPS.get(name) or super().get_optional_op(name, **options)  # Those of plug-ins are in no dialect.


def _error_at(place: FileLineColLoc) -> str:
    return f"{printable(place.filename.data)}:{place.line.data}:{place.column.data}: error:"


def _one_line(message: str) -> str:
    """Shorten a message to one printable line. xDSL's may quote any amount of the input."""
    return printable(" ".join(message[:1000].split()))


def place_in_opened_file(op: Operation) -> FileLineColLoc | None:
    """Where the op, or the op that it replaced, stands in the file. Names may since have been put on its location."""
    places = _places.get() or {}
    location: Attribute = op.location
    while id(location) not in places and isinstance(location, NameLoc):
        location = location.location
    return places.get(id(location))


def describe(op: Operation) -> str:
    """How an error about `op` starts: with the user's op and line, or with its place in an IR file."""
    if place := place_in_opened_file(op):
        origin = Origin.of(op)
        is_from_that_line = (origin.file, origin.line) == (place.filename.data, place.line.data)
        return f"{_error_at(place)} {printable(origin.op) if is_from_that_line else origin}"
    if isinstance(source := source_location(op), FileLineColLoc):
        return f"{_error_at(source)} {op.name}"
    return str(Origin.of(op))


def verify(module: ModuleOp, describe: Callable[[Operation], str] = describe) -> None:
    """Run xDSL's checks, and check that each value is defined before it is used.

    xDSL lacks that check: https://github.com/xdslproject/xdsl/issues/1033
    """

    def verify_block(block: Block, outer: set[SSAValue]) -> None:
        defined = outer | set(block.args)
        for op in block.ops:
            if not defined.issuperset(op.operands):
                raise TtcError(f"{describe(op)}: uses a value before it is defined")
            verify_op(op, defined)
            defined.update(op.results)

    def verify_op(op: Operation, defined: set[SSAValue]) -> None:
        for region in op.regions:
            for block in region.blocks:
                verify_block(block, defined)
        try:
            op.verify(verify_nested_ops=False)
        except DiagnosticException as error:
            raise TtcError(f"{describe(op)}: {_one_line(str(error))}") from None
        except Exception as error:  # A verifier can also fail on the way to its rule, as by dividing by zero.
            raise TtcError(f"{describe(op)}: has malformed arguments ({_one_line(repr(error))})") from None

    verify_op(module, set())


class _Lexer(MLIRLexer):
    """xDSL's lexer, with patterns that do not backtrack, and with names in any script."""

    # xDSL's own pattern takes exponential time on a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
    _whitespace_regex = re.compile(r"(?://[^\n]*+|\s++)*+", re.ASCII)
    _suffix_id = re.compile(r"[0-9]+|(?:[^\W\d]|[$.-])[\w$.-]*")


class _LocatingParser(Parser):
    """Remembers where each op stands, makes that its location if it has none, and enforces the limits on IR files."""

    def __init__(self, context: Context, text: str, locate: Callable[[int], FileLineColLoc]) -> None:
        super().__init__(context, "")
        self._parser_state = ParserState(_Lexer(Input(text, "")))
        self.locate = locate
        self.places: dict[Operation, FileLineColLoc] = {}
        self._text = text
        self._alias_sizes: dict[str, int] = {}

    def _parse_alias_def(self) -> None:
        """Limit an alias's size, since aliases of aliases could double in size with each line."""
        start, name = self.pos, self._current_token.text
        super()._parse_alias_def()
        written = re.sub(rf"({_STRING})|{_COMMENT}|\s", r"\1", self._text[start : self.pos])  # Without blanks.
        size = len(written) + sum(self._alias_sizes.get(x, 0) for x in re.findall(r"[#!][\w$.-]+", written))
        if size > MAX_ALIAS:
            self.raise_error(f"an alias can stand for at most {MAX_ALIAS} characters", start)
        self._alias_sizes[name] = size

    def _parse_optional_builtin_parametrized_attr(self) -> Attribute | None:
        """Refuse these attributes. ttc uses none, and a short `dense` could ask for any amount of memory."""
        if self._current_token.text in ("dense", "dense_resource", "array", "affine_map", "affine_set"):
            self.raise_error(f"ttc's IR has no {self._current_token.text} attributes; tensors are arguments")
        return None

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start, found = self.pos, super()._parse_optional_integer_or_float_type()
        if isinstance(found, IntegerType) and found.width.data > 64:
            self.raise_error("an integer has at most 64 bits", start)
        return found

    def parse_optional_str_literal(self) -> str | None:
        """xDSL prints text outside ASCII as escaped bytes, and would not read those as a string."""
        if self._current_token.kind == MLIRTokenKind.BYTES_LIT and (data := self.parse_optional_bytes_literal()):
            return data.decode()
        return super().parse_optional_str_literal()

    def parse_operation(self) -> Operation:
        place = self.locate(self.pos)
        op = super().parse_operation()
        self.places[op] = place
        if isinstance(op.location, UnknownLoc):
            op.location = place
        return op


def _require_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise TtcError(f"{printable(name)}:1:1: error: ttc reads files of at most {MAX_BYTES >> 20} MiB")


def _with_unix_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def is_empty(text: str) -> bool:
    """Whether it holds nothing but white space and comments."""
    return _BLANK.fullmatch(text) is not None


def read(stream: IO[bytes], name: str) -> str:
    """The text of a file that is UTF-8 and within the size limit."""
    data = stream.read(MAX_BYTES + 1)
    _require_size(len(data), name)
    try:
        return _with_unix_line_ends(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TtcError(f"{printable(name)}:{line}:1: error: this is not UTF-8 text; save the file as UTF-8") from None


def _too_deep_at(text: str) -> int | None:
    """The position of the first bracket that is nested too deeply for xDSL's recursive parser."""
    depth = 0
    for token in _BRACKETS.finditer(text):
        if token.lastgroup == "open":
            depth += 1
        elif token.lastgroup == "close" and depth:
            depth -= 1
        if depth > MAX_DEPTH:
            return token.start()
    return None


def _parse(
    text: str, name: str, context: Context | None, first_line: int, implicit_module: bool, verified: bool
) -> tuple[ModuleOp, dict[Operation, FileLineColLoc]]:
    """The module, and where each op stands in the text."""
    _require_size(len(text), name)
    text = _with_unix_line_ends(text.removeprefix("\ufeff"))
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def locate(position: int) -> FileLineColLoc:
        line = bisect_right(line_starts, position) - 1
        return FileLineColLoc(StringAttr(name), IntAttr(line + first_line), IntAttr(position - line_starts[line] + 1))

    if is_empty(text):
        raise TtcError(f"{_error_at(locate(0))} the input is empty; it needs an op, such as func.func @forward")
    if (position := _too_deep_at(text)) is not None:
        raise TtcError(f"{_error_at(locate(position))} the nesting is too deep; the limit is {MAX_DEPTH} brackets")
    parser = None
    try:
        parser = _LocatingParser(context or TtcContext(), text, locate)
        module = parser.parse_module(implicit_module)
    except ParseError as error:
        raise TtcError(f"{_error_at(locate(error.span.start))} {_one_line(error.msg)}") from None
    except Exception as error:  # On some input xDSL's parser fails in other ways, deep nesting among them.
        reason = "the nesting is too deep" if isinstance(error, RecursionError) else str(error) or "malformed IR"
        raise TtcError(f"{_error_at(locate(parser.pos if parser else 0))} {_one_line(reason)}") from None
    if isinstance(module.location, UnknownLoc):
        module.location = locate(0)
    if verified:
        verify(module, lambda op: f"{_error_at(parser.places.get(op, locate(0)))} {op.name}")
    return module, parser.places


def parse(text: str, name: str = "<text>", context: Context | None = None, *, verified: bool = True) -> ModuleOp:
    """The module that the text holds. Errors call it `name`."""
    module, _ = _parse(text, name, context, first_line=1, implicit_module=True, verified=verified)
    return module


@contextmanager
def opened(
    text: str,
    name: str,
    context: Context | None = None,
    *,
    first_line: int = 1,
    implicit_module: bool = True,
    verified: bool = True,
) -> Iterator[ModuleOp]:
    """Like `parse`. Inside the `with`, `describe` also gives the place in the text of an op with its own `loc(...)`."""
    module, places = _parse(text, name, context, first_line, implicit_module, verified)
    locations = []  # They are kept alive, so that no other object takes their ids.
    for op, place in places.items():
        if op.location is not place:
            op.location = copy.copy(op.location)  # Ops that use one alias would share the object.
        locations += [(op.location, place), (place, place)]
    token = _places.set({id(location): place for location, place in locations})
    try:
        yield module
    finally:
        _places.reset(token)


class _Printer(Printer):
    """Prints the locations that are known, and no `loc(unknown)`."""

    def print_string_literal(self, string: str) -> None:
        self.print_string(quoted(string))

    def print_op(self, op: Operation) -> None:
        super().print_op(op)
        if not isinstance(op.location, UnknownLoc):
            self.print_string(" ")
            self.print_attribute(op.location)


def to_text(module: ModuleOp) -> str:
    """The module as `parse` reads it, with its locations."""
    stream = StringIO()
    _Printer(stream).print_op(module)
    return stream.getvalue() + "\n"
