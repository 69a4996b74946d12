"""The findings as one page that needs nothing else: each source line beside what it became, and a plot of memory."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2
from xdsl.dialects.builtin import ModuleOp, NameLoc

from ttc.check.findings import Findings
from ttc.check.summary import rows, short_path
from ttc.dialects.origin import Origin
from ttc.dialects.text import parse
from ttc.driver.report import in_units
from ttc.errors import printable
from ttc.passes.analysis.memory_use import memory_use
from ttc.passes.analysis.time import kernel_times

_FREES = re.compile(r"del |tt\.deallocate")


@dataclass
class _Row:
    """One source line, in one module."""

    number: int
    origin: Origin
    forms: dict[str, list[tuple[str, bool]]] = field(default_factory=dict)  # Each line, and whether it runs only once.
    notes: list[str] = field(default_factory=list)
    estimate_us: float = 0

    @property
    def source(self) -> str:
        return linecache.getline(self.origin.file, self.origin.line).strip()


def _ir_lines(text: str, module: ModuleOp) -> Iterator[tuple[Origin, str, bool]]:
    """For each line that is an op: its origin, its text without the location, and whether it is in @prepare."""
    origins = {f" {op.location}": Origin.of(op) for op in module.walk() if isinstance(op.location, NameLoc)}
    once = False
    for line in map(str.strip, text.splitlines()):
        if line.startswith("func.func"):
            once = line.startswith("func.func @prepare")
        for start in (match.start() for match in re.finditer(r" loc\(", line)):
            if line[start:] in origins and not line.startswith("}"):
                yield origins[line[start:]], line[:start], once


def _python_lines(findings: Findings) -> Iterator[tuple[Origin, str, bool]]:
    """The same for each line of the emitted Python."""
    source = findings.program._compiled.source
    lines = source.text.splitlines()
    forward = next(number for number, line in enumerate(lines, 1) if line.startswith("def forward("))
    return ((origin, lines[number - 1].strip(), number < forward) for number, origin in source.origins.items())


def to_page(findings: Findings) -> str:
    program = findings.program
    table: dict[tuple[str, str, int], _Row] = {}

    def row(origin: Origin) -> _Row:
        return table.setdefault((origin.module, origin.file, origin.line), _Row(len(table), origin))

    modules = {dialect: parse(program.ir(dialect), verified=False) for dialect in ("aten", "tt")}
    forms = {dialect: _ir_lines(program.ir(dialect), module) for dialect, module in modules.items()}
    for form, lines in (forms | {"ttnn": _python_lines(findings)}).items():
        for origin, line, once in lines:
            if not _FREES.match(line):
                row(origin).forms.setdefault(form, []).append((line, once))
    for x in program.report.fallbacks:
        row(Origin(x.op, x.module, x.file, x.line)).notes.append(f"{x.op} runs in PyTorch: {x.reason}")
    if findings.accuracy and (culprit := findings.accuracy.culprit):
        row(culprit.origin).notes.append(f"The error jumps here, to {culprit.error_after:.1e}")

    usage = memory_use(modules["tt"])[:-1]  # Without the return.

    for op, time in kernel_times(modules["tt"]).items():
        if time:
            row(Origin.of(op)).estimate_us += time / 1e3

    def plot(title: str, sizes: list[int], capacity: str) -> dict[str, Any]:
        bars = [(size, Origin.of(x.op), row(Origin.of(x.op)).number) for x, size in zip(usage, sizes, strict=True)]
        return {"title": title, "bars": bars, "peak": max(sizes, default=0), "capacity": capacity}

    left = in_units(findings.target.dram - program.report.weight_bytes)
    plots = [
        plot("Activations in DRAM", [x.dram for x in usage], f"the weights leave {left}"),
        plot("Activations in each core's L1", [x.l1 for x in usage], f"a core has {in_units(findings.target.l1)}"),
    ]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"in_units": in_units, "printable": printable, "short_path": short_path}
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(findings=findings, summary=rows(findings), plots=plots, table=table.values())
