"""`--verify-diagnostics`: compares the error that the IR gives with those that its comments expect.

// expected-error @+1 {{the result must be tensor<2xf32>}}
%0 = aten.relu(%x) : tensor<3xf32>
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ttc.errors import TtcError, printable

_KEYWORD = r"expected-(?P<kind>error|warning|remark|note)\b"
_EXPECTATION = re.compile(
    _KEYWORD + r"(?P<regex>-re)?\s*(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*"
)


@dataclass(frozen=True)
class _Expectation:
    place: str  # Of the comment, as `file:line:column`.
    kind: str
    line: int | None  # Where the error must be. None stands for an error that has no place.
    text: str
    pattern: re.Pattern[str]


def _marker(line: str) -> re.Match[str] | None:
    """An expectation, well formed or not. Prose that mentions the keyword, with no braces after it, is none."""
    if "//" not in line:
        return None
    comment = line.index("//") + 2
    marker = re.compile(f"{_KEYWORD}.*").search(line, comment)
    if marker and ("{{" in marker[0] or not line[comment : marker.start()].strip()):
        return marker
    return None


def expects_errors(source: str) -> bool:
    return any(marker and marker["kind"] == "error" for marker in map(_marker, source.split("\n")))


def _pattern(text: str, has_regexes: bool) -> re.Pattern[str]:
    """In the text of `expected-error-re`, what stands in a further pair of double braces is a regular expression."""
    if not has_regexes:
        return re.compile(re.escape(text))
    parts = re.split(r"\{\{(.*?)\}\}", text)
    return re.compile("".join(f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts)))


def _target_line(where: str | None, line: int, marked_lines: set[int]) -> int | None:
    """`@above` and `@below` name the nearest line that has no expectation of its own."""
    if where == "unknown":
        return None
    if where not in ("above", "below"):
        return line + int(where or 0)
    while line in marked_lines:
        line += 1 if where == "below" else -1
    return line


def _expectations(chunk: str, name: str, first_line: int) -> list[_Expectation]:
    lines = enumerate(chunk.split("\n"), first_line)
    markers = {number: marker for number, line in lines if (marker := _marker(line))}
    marked_lines, found = set(markers), []
    for number, marker in markers.items():
        place = f"{name}:{number}:{marker.start() + 1}"
        if (parts := _EXPECTATION.fullmatch(marker[0])) is None:
            raise TtcError(
                f"{place}: error: malformed expectation; the line must end as in: expected-error @+1 {{{{text}}}}"
            )
        try:
            pattern = _pattern(parts["text"], has_regexes=bool(parts["regex"]))
        except re.error as error:
            raise TtcError(f"{place}: error: malformed regular expression: {printable(error)}") from None
        line = _target_line(parts["where"], number, marked_lines)
        found.append(_Expectation(place, parts["kind"], line, parts["text"], pattern))
    return found


def mismatches(chunk: str, name: str, first_line: int, error: str | None) -> list[str]:
    """A line for the chunk's error if nothing expects it, and one for each expectation that it does not meet."""
    name, problems = printable(name), []
    try:
        unmet = _expectations(chunk, name, first_line)
    except TtcError as malformed:
        return [str(malformed)]
    if error is not None:
        place, line, message = "ttc-opt", None, error
        if parts := re.fullmatch(rf"({re.escape(name)}:(\d+):\d+): error: (.*)", error, re.DOTALL):
            place, line, message = parts[1], int(parts[2]), parts[3]
        met = [x for x in unmet if x.kind == "error" and x.line == line and x.pattern.search(message)]
        if met:
            unmet.remove(met[0])
        else:
            problems.append(f"{place}: error: unexpected error: {message}")
    return problems + [f'{x.place}: error: expected {x.kind} "{printable(x.text)}" was not produced' for x in unmet]
