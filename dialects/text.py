"""Read, verify and write modules, with one-line errors that name a place."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from io import StringIO
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, FileLineColLoc, IntAttr, ModuleOp, StringAttr, UnknownLoc
from xdsl.dialects.func import Func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.parser import Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from ttc.dialects import aten, tt
from ttc.dialects.origin import Origin
from ttc.errors import TtcError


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
        return super().get_optional_op(name, **options)


def _error_at(place: FileLineColLoc) -> str:
    return f"{place.filename.data}:{place.line.data}:{place.column.data}: error:"


def describe(op: Operation) -> str:
    """How an error about `op` starts: with the user's op and line, or with its place in an IR file."""
    return f"{_error_at(op.location)} {op.name}" if isinstance(op.location, FileLineColLoc) else str(Origin.of(op))


def verify(module: ModuleOp, describe: Callable[[Operation], str] = describe) -> None:
    """xDSL's checks, and one that it lacks: a value is defined before it is used."""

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
            raise TtcError(f"{describe(op)}: {error}") from None

    verify_op(module, set())


class _Lexer(MLIRLexer):
    # xDSL's own pattern takes exponential time on a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*"')


class _LocatingParser(Parser):
    """Remembers where each op stands, and makes that its location if it has none."""

    def __init__(self, context: Context, text: str, locate: Callable[[int], FileLineColLoc]) -> None:
        super().__init__(context, "")
        self._parser_state = ParserState(_Lexer(Input(text, "")))
        self.locate = locate
        self.places: dict[Operation, FileLineColLoc] = {}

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


def parse(
    text: str,
    name: str = "<text>",
    context: Context | None = None,
    *,
    first_line: int = 1,
    implicit_module: bool = True,
    verified: bool = True,
) -> ModuleOp:
    text = re.sub(r"\r\n?", "\n", text)
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def locate(position: int) -> FileLineColLoc:
        line = bisect_right(line_starts, position) - 1
        return FileLineColLoc(StringAttr(name), IntAttr(line + first_line), IntAttr(position - line_starts[line] + 1))

    parser = None
    try:
        parser = _LocatingParser(context or TtcContext(), text, locate)
        module = parser.parse_module(implicit_module)
    except ParseError as error:
        raise TtcError(f"{_error_at(locate(error.span.start))} {error.msg}") from None
    except Exception as error:  # On some input xDSL's parser fails in other ways, deep nesting among them.
        reason = "the nesting is too deep" if isinstance(error, RecursionError) else str(error) or "malformed IR"
        raise TtcError(f"{_error_at(locate(parser.pos if parser else 0))} {reason}") from None
    if isinstance(module.location, UnknownLoc):
        module.location = locate(0)
    if verified:
        verify(module, lambda op: f"{_error_at(parser.places.get(op, locate(0)))} {op.name}")
    return module


class _Printer(Printer):
    """Prints the locations that are known, and no `loc(unknown)`."""

    def print_op(self, op: Operation) -> None:
        super().print_op(op)
        if not isinstance(op.location, UnknownLoc):
            self.print_string(" ")
            self.print_attribute(op.location)


def to_text(module: ModuleOp) -> str:
    stream = StringIO()
    _Printer(stream).print_op(module)
    return stream.getvalue() + "\n"
