"""The findings as one self-contained page: each source line beside what it became, and plots of time and memory."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any, NamedTuple

import jinja2
from xdsl.dialects.builtin import ModuleOp, NameLoc

from ttc.check.findings import Findings
from ttc.check.summary import rows
from ttc.dialects.call import CallOp
from ttc.dialects.control import ControlOp
from ttc.dialects.origin import Origin
from ttc.dialects.text import parse
from ttc.driver.wording import in_units, short_path, short_place
from ttc.emit import Source
from ttc.errors import printable
from ttc.passes.analysis.memory_use import memory_use
from ttc.passes.analysis.time import kernel_times

_FREES = re.compile(r"del |tt\.deallocate")
_OPENS_REGIONS = re.compile(r"(?:%.*? = )?((?:aten|tt)\.\w+\(.*?\)).* \{")
_OPENS_BLOCK = re.compile(r"while |for |if (?!not )")


class _Line(NamedTuple):
    """A line of IR or of Python."""

    origin: Origin
    text: str
    is_once: bool  # It is in `prepare`.
    is_header: bool = False  # It opens a region or a block.


@dataclass
class _Row:
    """One source line, in one module."""

    number: int
    origin: Origin
    forms: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # The lines of each form, by their fold.
    notes: list[str] = field(default_factory=list)
    estimate_us: float = 0

    @property
    def source(self) -> str:
        return linecache.getline(self.origin.file, self.origin.line).strip()


def _ir_lines(text: str, module: ModuleOp) -> Iterator[_Line]:
    """Each line that is an op, without its location. Of an op with regions, only the call."""
    origins = {f" {op.location}": Origin.of(op) for op in module.walk() if isinstance(op.location, NameLoc)}
    openers = (op for op in module.walk() if op.regions and isinstance(op, CallOp))  # In the order of the text.
    is_once = False
    for line in map(str.strip, text.splitlines()):
        if line.startswith("func.func"):
            is_once = line.startswith("func.func @prepare")
        elif opening := _OPENS_REGIONS.fullmatch(line):
            yield _Line(Origin.of(next(openers)), opening[1], is_once, is_header=True)
        for start in (match.start() for match in re.finditer(r" loc\(", line)):
            if line[start:] in origins and not line.startswith("}"):
                yield _Line(origins[line[start:]], line[:start], is_once)


def _python_lines(source: Source) -> Iterator[_Line]:
    lines = source.text.splitlines()
    forward = next(number for number, line in enumerate(lines, 1) if line.startswith("def forward("))
    for number, origin in source.origins.items():
        text = lines[number - 1].strip()
        yield _Line(origin, text, is_once=number < forward, is_header=bool(_OPENS_BLOCK.match(text)))


def _plumbing(imported: ModuleOp) -> set[Origin]:
    """The origins of what only passes values into, around and out of loops and branches.

    That is the loop itself, from which its transfers stem, and the copies that tracing leaves on its line.
    """
    origins = (Origin.of(op) for op in imported.walk() if isinstance(op, ControlOp))
    return {replace(origin, op=name) for origin in origins for name in (origin.op, "aten.clone", "aten.copy")}


def _fold(line: _Line, plumbing: set[Origin]) -> str:
    """The title under which the line is folded away, if it is."""
    if line.is_once:
        return "once, on weights"
    return "passing values in and out" if line.origin in plumbing and not line.is_header else ""


def _in_microseconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e3:,.1f} µs"


def to_page(findings: Findings) -> str:
    program = findings.program
    table: dict[tuple[str, str, int], _Row] = {}

    def row(origin: Origin) -> _Row:
        return table.setdefault((origin.module, origin.file, origin.line), _Row(len(table), origin))

    modules = {dialect: parse(program.ir(dialect), verified=False) for dialect in ("aten", "tt")}
    forms = {dialect: _ir_lines(program.ir(dialect), module) for dialect, module in modules.items()}
    plumbing = _plumbing(modules["aten"])
    for form, lines in (forms | {"ttnn": _python_lines(program._compiled.source)}).items():
        for line in lines:
            if not _FREES.match(line.text):
                row(line.origin).forms.setdefault(form, {}).setdefault(_fold(line, plumbing), []).append(line.text)
    for x in program.report.fallbacks:
        row(x.origin).notes.append(f"{x.op} runs in PyTorch: {x.reason}")
    if findings.accuracy and (culprit := findings.accuracy.culprit):
        row(culprit.origin).notes.append(f"The error jumps here, to {culprit.error_after:.1e}")

    usage = memory_use(modules["tt"])[:-1]  # Without the return.
    times: dict[Any, float] = kernel_times(modules["tt"])
    for op, time in times.items():
        if time:
            row(Origin.of(op)).estimate_us += time / 1e3

    def plot(title: str, values: list[float], spell: Callable[[float], str], aside: str) -> dict[str, Any]:
        pairs = zip((Origin.of(x.op) for x in usage), values, strict=True)
        bars = [(value, f"{spell(value)}: {short_place(origin)}", row(origin).number) for origin, value in pairs]
        peak = max(values, default=0)
        return {"title": title, "aside": aside, "bars": bars, "peak": peak, "spelled_peak": spell(peak)}

    left, l1 = in_units(findings.target.dram - program.report.weight_bytes), in_units(findings.target.l1)
    plots = [
        plot("Time", [times.get(x.op, 0) for x in usage], _in_microseconds, "estimated, not measured"),
        plot("Activations in DRAM", [x.dram for x in usage], in_units, f"the weights leave {left}"),
        plot("Activations in each core's L1", [x.l1 for x in usage], in_units, f"a core has {l1}"),
    ]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"printable": printable, "short_path": short_path}
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(findings=findings, summary=rows(findings), plots=plots, table=table.values())
