"""The findings as one screen of titled rows, for the terminal and for the top of the page."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from ttc.check.findings import Findings
from ttc.dialects.origin import Origin
from ttc.driver.report import in_units
from ttc.errors import printable

_WIDTH, _INDENT = 118, 14
_DEVICE_NOTES = {
    "hardware": "",
    "emulated": "; ttnn checks each call on a mock chip, and the CPU computes it",
    "reference": "; the CPU computes each call, and ttnn checks none",
}


def short_path(file: str) -> str:
    """The path from site-packages or from the working directory, if the file is in one of them."""
    return file.rpartition("site-packages/")[2].removeprefix(os.path.join(os.getcwd(), ""))


def _place(origin: Origin) -> str:
    return str(replace(origin, file=short_path(origin.file)))


def _fallbacks(findings: Findings) -> Iterator[str]:
    """One line for each op and source line, however many of the model's layers share it."""
    groups: dict[tuple[str, str, int, str], list[str]] = {}
    for x in findings.program.report.fallbacks:
        groups.setdefault((x.op, x.file, x.line, x.reason), []).append(x.module)
    yield f"{len(findings.program.report.fallbacks)} run in PyTorch on each call" if groups else "none"
    for (op, file, line, reason), (module, *others) in groups.items():
        more = f" and in {len(others)} more" if others else ""
        yield f"{_place(Origin(op, module, file, line))}{more}: {reason}"


def _accuracy(findings: Findings) -> Iterator[str]:
    assert findings.accuracy is not None
    accuracy, culprit = findings.accuracy, findings.accuracy.culprit
    compared = f"{accuracy.compared} values compared"
    if not accuracy.complete:
        compared += ", not those of late iterations"
    if culprit is None:
        yield f"no op adds more error than its rounding; {compared}. These add the most:"
        yield from (f"{error:.1e}  {_place(origin)}" for origin, error in list(accuracy.own_errors.items())[:3])
        return
    iteration = f", in run {culprit.run} of its loop" if culprit.run > 1 else ""
    yield f"the error jumps at {_place(culprit.origin)}{iteration}"
    yield f"from {culprit.error_before:.1e} to {culprit.error_after:.1e}, in {', '.join(culprit.calls)}; {compared}"
    yield from (f"fused with {_place(origin)}" for origin in culprit.fused_with)
    if culprit.kind == "magnifies":
        yield "it is right for its operands, but magnifies their error; keep the ops before it on the host"
        return
    yield f"on the same operands, it differs from PyTorch by {culprit.own_error:.1e}"
    yield f"to see that with ttnn alone: python {shlex.quote(str(findings.script))}"
    chosen = "@".join(filter(None, (culprit.origin.op, culprit.origin.module)))
    yield f"to work around it: --keep-on-host {shlex.quote(chosen)}"


def _share(used: int, capacity: int) -> str:
    return f"{in_units(used)} of {in_units(capacity)} ({used / capacity:.1%})"


def _estimate(findings: Findings) -> Iterator[str]:
    report = findings.program.report
    yield f"{report.estimate_ms:.3f} ms on the chip, by a model and not measured"
    for x in report.slowest[:3]:
        yield f"{x.estimate_ms / report.estimate_ms:4.0%}  {x.op} at {short_path(x.file)}:{x.line}"


def _errors(findings: Findings) -> Iterator[str]:
    yield f"{findings.error:.1e} against eager, with a tolerance of {findings.tolerance:g}"
    if len(findings.errors) > 1:
        worst = sorted(findings.errors.items(), key=lambda pair: -pair[1])
        yield from (f"{error:.1e}  {name}" for name, error in worst[:3])


def _result(findings: Findings) -> Iterator[str]:
    yield f"FAILED: {'; '.join(findings.failures)}" if findings.failures else "passed"
    if findings.error > findings.tolerance:
        if "rand" in findings.program.report.ops:
            yield "the device's random numbers are not PyTorch's; is the model in eval mode?"
        elif not findings.accuracy:
            yield "--accuracy finds the op at which the error jumps"


def rows(findings: Findings) -> dict[str, list[str]]:
    """The lines under each title. A title that has none is left out."""
    report, target, measured = findings.program.report, findings.target, findings.measured
    calls = ", ".join(f"{op} {count}" for op, count in report.ops.items())
    rounded = dict.fromkeys(entry.split()[0] for entry in report.rounded)
    l1 = f"{_share(report.l1_bytes, target.l1)} in each core"
    if measured:
        l1 += f"; ttnn measures {in_units(measured.l1_bytes)}, with its scratch tensors"
    precision = findings.precision + " with fast math" * findings.fast_math
    found = {
        "model": [findings.model],
        "device": [f"{report.device} {report.target}, precision {precision}{_DEVICE_NOTES[report.device]}"],
        "ttnn calls": [f"{sum(report.ops.values())}: {calls}"],
        "device ops": [f"{measured.device_operations} in one call" if measured else "not counted, for want of ttnn"],
        "estimate": list(_estimate(findings)),
        "fallbacks": list(_fallbacks(findings)),
        "to bfloat16": [f"{len(report.rounded)} float32 ops: {', '.join(rounded)}"] if rounded else [],
        "error": list(_errors(findings)),
        "peak DRAM": [f"{_share(report.dram_bytes, target.dram)}, with {in_units(report.weight_bytes)} of weights"],
        "peak L1": [l1],
        "accuracy": list(_accuracy(findings)) if findings.accuracy else [],
        "result": list(_result(findings)),
    }
    return {title: list(map(printable, lines)) for title, lines in found.items() if lines}


def _wrap_at_commas(line: str) -> list[str]:
    return re.findall(rf"\S.{{0,{_WIDTH - _INDENT}}}(?:,|$)", line)


def to_screen(findings: Findings) -> str:
    found = rows(findings)
    found["ttnn calls"] = _wrap_at_commas(found["ttnn calls"][0])
    next_line = "\n" + " " * _INDENT
    return "\n".join(title.ljust(_INDENT) + next_line.join(lines) for title, lines in found.items())
