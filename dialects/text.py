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
from xdsl.dialects.builtin import Builtin, FileLineColLoc, IntAttr, ModuleOp, NameLoc, StringAttr, UnknownLoc
from xdsl.dialects.func import Func
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ttc.dialects import aten, tt
from ttc.dialects.literal import quoted
from ttc.dialects.origin import Origin, source_location
from ttc.dialects.parser import MAX_DEPTH, LocatingParser, is_empty, too_deep_at
from ttc.errors import TtcError, printable

MAX_BYTES = 32 * 2**20  # BERT's IR has a hundredth of that.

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


def _require_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise TtcError(f"{printable(name)}:1:1: error: ttc reads files of at most {MAX_BYTES >> 20} MiB")


def _with_unix_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def read(stream: IO[bytes], name: str) -> str:
    """The text of a file that is UTF-8 and within the size limit."""
    data = stream.read(MAX_BYTES + 1)
    _require_size(len(data), name)
    try:
        return _with_unix_line_ends(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TtcError(f"{printable(name)}:{line}:1: error: this is not UTF-8 text; save the file as UTF-8") from None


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
    if (position := too_deep_at(text)) is not None:
        raise TtcError(f"{_error_at(locate(position))} the nesting is too deep; the limit is {MAX_DEPTH} brackets")
    parser = None
    try:
        parser = LocatingParser(context or TtcContext(), text, locate)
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
