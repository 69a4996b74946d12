"""The findings as one screen of titled rows, for the terminal and for the top of the page."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from ttc.check.findings import Findings
from ttc.driver.wording import grouped, in_units, short_place, wrap_at_commas
from ttc.errors import printable

_INDENT = 14
_DEVICE_NOTES = {
    "hardware": "",
    "emulated": "; ttnn checks each call on a mock chip, and the CPU computes it",
    "reference": "; the CPU computes each call, and ttnn checks none",
}


def _fallbacks(findings: Findings) -> Iterator[str]:
    fallbacks = findings.program.report.fallbacks
    yield f"{len(fallbacks)} run in PyTorch on each call" if fallbacks else "none"
    yield from grouped((x.origin, x.reason) for x in fallbacks)


def _accuracy(findings: Findings) -> Iterator[str]:
    assert findings.accuracy is not None
    accuracy, culprit = findings.accuracy, findings.accuracy.culprit
    compared = f"{accuracy.compared} values compared"
    if not accuracy.complete:
        compared += ", not those of late iterations"
    if culprit is None:
        yield f"no op adds more error than its rounding; {compared}. These add the most:"
        yield from (f"{error:.1e}  {short_place(origin)}" for origin, error in list(accuracy.own_errors.items())[:3])
        return
    iteration = f", in run {culprit.run} of its loop" if culprit.run > 1 else ""
    yield f"the error jumps at {short_place(culprit.origin)}{iteration}"
    yield f"from {culprit.error_before:.1e} to {culprit.error_after:.1e}, in {', '.join(culprit.calls)}; {compared}"
    yield from (f"fused with {short_place(origin)}" for origin in culprit.fused_with)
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
        yield f"{x.estimate_ms / report.estimate_ms:4.0%}  {x.place}"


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
    rounded = dict.fromkeys(x.op for x in report.roundings)
    l1 = f"{_share(report.l1_bytes, target.l1)} in each core"
    if measured:
        l1 += f"; ttnn measures {in_units(measured.l1_bytes)}, with its scratch tensors"
    precision = findings.precision + " with fast math" * findings.fast_math
    found = {
        "model": [findings.model],
        "device": [f"{report.device} {report.target}, precision {precision}{_DEVICE_NOTES[report.device]}"],
        "ttnn calls": [report.calls],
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


def to_screen(findings: Findings) -> str:
    found = rows(findings)
    found["ttnn calls"] = wrap_at_commas(found["ttnn calls"][0])
    next_line = "\n" + " " * _INDENT
    return "\n".join(title.ljust(_INDENT) + next_line.join(lines) for title, lines in found.items())
