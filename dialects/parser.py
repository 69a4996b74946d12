"""xDSL's parser, made to note where each op stands, and to refuse text that would take too much time or memory."""

from __future__ import annotations

import re
from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import FileLineColLoc, IntegerType, UnknownLoc
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

MAX_DEPTH = 64  # Of brackets, of all kinds together.
MAX_ALIAS = 2**12  # Characters, with the aliases in it written out.

_STRING, _COMMENT = r'"(?:[^"\\\n]++|\\.)*+"?', r"//.*"
# Strings, comments and arrows are matched so that the brackets in them do not count.
_BRACKETS = re.compile(rf"{_STRING}|{_COMMENT}|->|(?P<open>[(\[{{<])|(?P<close>[)\]}}>])")
_BLANK = re.compile(rf"(?:\s++|{_COMMENT})*+")


class _Lexer(MLIRLexer):
    """xDSL's lexer, with patterns that do not backtrack, and with names in any script."""

    # xDSL's own pattern takes exponential time on a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
    _whitespace_regex = re.compile(r"(?://[^\n]*+|\s++)*+", re.ASCII)
    _suffix_id = re.compile(r"[0-9]+|(?:[^\W\d]|[$.-])[\w$.-]*")


class LocatingParser(Parser):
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


def too_deep_at(text: str) -> int | None:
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


def is_empty(text: str) -> bool:
    """Whether it holds nothing but white space and comments."""
    return _BLANK.fullmatch(text) is not None
