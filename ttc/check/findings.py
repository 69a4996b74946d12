"""Compiles and runs a model, and gathers what `ttc check` reports."""

from __future__ import annotations

import math
import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from ttc.capture.export import Inputs
from ttc.capture.private import pytree
from ttc.check.accuracy import Accuracy, find_loss
from ttc.check.ir_files import IrFile
from ttc.check.models import Case
from ttc.check.probing import error_of
from ttc.dialects.tt import Target
from ttc.driver.options import Options
from ttc.errors import FallbackWarning, OptionError, printable
from ttc.frontend.program import Program, compile
from ttc.frontend.variants import Compiler, Variant, load_variants
from ttc.passes.aten.keep_on_host import CHOSEN, require_matches
from ttc.progress import stage
from ttc.runtime.device_tensor import on_host
from ttc.runtime.devices import Device


@dataclass(frozen=True)
class Measured:
    """What ttnn's own graph capture counts in one warm call."""

    device_operations: int
    l1_bytes: int  # The peak in a core, with the tensors that ttnn's ops make for themselves.


@dataclass(frozen=True)
class Findings:
    """All that the screen, the JSON and the page show."""

    model: str
    program: Program
    target: Target
    precision: str
    fast_math: bool
    tolerance: float
    errors: dict[str, float]  # Against eager: of each output, and of whatever the model updates.
    measured: Measured | None  # The reference device has no ttnn to ask.
    accuracy: Accuracy | None
    script: Path | None
    refuses_fallbacks: bool

    @property
    def error(self) -> float:
        return max(self.errors.values(), default=0)

    @property
    def failures(self) -> list[str]:
        """The reasons for which the check fails."""
        reasons = []
        if self.error > self.tolerance:
            reasons.append(f"the error against eager is {self.error:.3g}, above the tolerance of {self.tolerance:g}")
        if self.accuracy and self.accuracy.culprit:
            reasons.append("an op loses accuracy")
        if self.refuses_fallbacks and any(x.reason != CHOSEN for x in self.program.report.fallbacks):
            reasons.append("an op falls back to PyTorch")
        return reasons

    def _accuracy_json(self) -> dict[str, Any] | None:
        if (accuracy := self.accuracy) is None:
            return None
        return {
            "compared": accuracy.compared,
            "complete": accuracy.complete,
            "culprit": asdict(accuracy.culprit) if accuracy.culprit else None,
            "script": str(self.script) if self.script else None,
            "own_errors": [asdict(origin) | {"error": error} for origin, error in accuracy.own_errors.items()],
        }

    def to_json(self) -> dict[str, Any]:
        report, measured = self.program.report, self.measured
        memory = {name: getattr(report, name) for name in ("weight_bytes", "dram_bytes", "l1_bytes")}
        memory |= {"l1_bytes_measured": measured.l1_bytes if measured else None}
        found = {
            "model": self.model,
            "passed": not self.failures,
            "failures": self.failures,
            "device": report.device,
            "target": report.target,
            "precision": self.precision,
            "fast_math": self.fast_math,
            "ops": report.ops,
            "device_operations": measured.device_operations if measured else None,
            "estimate_ms": report.estimate_ms,
            "slowest": list(map(asdict, report.slowest)),
            "fallbacks": list(map(asdict, report.fallbacks)),
            "rounded": report.rounded,
            "error": self.error,
            "errors": self.errors,
            "tolerance": self.tolerance,
            "memory": memory | {"dram_capacity": self.target.dram, "l1_capacity": self.target.l1},
            "accuracy": self._accuracy_json(),
        }
        # JSON has no infinity.
        finite: dict[str, Any] = pytree.tree_map_only(float, lambda x: x if math.isfinite(x) else 1e308, found)
        return finite


def _run(function: Callable[..., Any], variant: Variant, example: Inputs) -> dict[str, Any]:
    """The outputs and the updated tensors, by name. The model and the examples are left as they were."""
    inputs = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example)
    before = [(x, on_host(x).clone()) for position, x in enumerate(variant.weights()) if position in variant.mutated]
    with torch.random.fork_rng(devices=()):
        torch.manual_seed(0)
        outputs = function(*inputs.args, **inputs.kwargs)
    values = {f"output{pytree.keystr(path)}": x for path, x in pytree.tree_leaves_with_path(outputs)}
    arguments = [*variant.weights(), *pytree.tree_leaves(inputs)]
    values |= {variant.labels[position]: arguments[position] for position in sorted(variant.mutated)}
    values = {name: on_host(x).clone() if torch.is_tensor(x) else x for name, x in values.items()}
    for tensor, value in before:
        tensor.copy_(value)
    return values


def _error(got: Any, want: Any) -> float:
    """The error of one output. One that is no tensor or number must be equal."""
    if isinstance(got, torch.Tensor | int | float) and isinstance(want, torch.Tensor | int | float):
        return error_of(torch.as_tensor(got), torch.as_tensor(want))
    return 0 if type(got) is type(want) and got == want else math.inf


def _measure(device: Device, run: Callable[[], object]) -> Measured | None:
    if device.real is None:
        return None
    graph = device.real.graph
    graph.begin_graph_capture(graph.RunMode.NORMAL)
    try:
        run()
    finally:
        nodes = graph.end_graph_capture()
    # Device operations have bare capitalised names, such as MatmulDeviceOperation and Pool2D.
    names = (node["params"]["name"] for node in nodes if node["node_type"] == "function_start")
    count = sum(name[0].isupper() and "::" not in name for name in names)
    return Measured(count, graph.extract_resource_usage_per_core(nodes).peak_l1)


def _compile(case: Case, options: Mapping[str, Any]) -> Program:
    model, inputs = case
    if not isinstance(model, IrFile):
        return compile(model, inputs.args, inputs.kwargs, **options)
    parsed = Options.parse(options)
    require_matches([model.snapshot.module], parsed.keep_on_host)
    compiler = Compiler.open(parsed)
    return Program(load_variants([model.snapshot], compiler), compiler)


@torch.no_grad()
def check(
    name: str, case: Case, options: Mapping[str, Any], tolerance: float, *, accuracy: bool, script: Path | None
) -> Findings:
    """Compile and run the model, and compare it with eager PyTorch.

    `script` is the folder for the script that shows a fault, and by default a new temporary one.
    """
    model, inputs = case
    if accuracy and options.get("chips", 1) > 1:
        raise OptionError("--accuracy compares whole tensors, and so needs one chip; leave --chips out")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)  # The report lists them all.
        program = _compile(case, {**options, "fallback": "warn"})
    (variant,), parsed, device = program._variants, program._compiler.options, program._compiler.device
    with stage("running the model"):
        got = _run(program, variant, inputs)
        measured = _measure(device, lambda: _run(program, variant, inputs))
        want = _run(model, variant, inputs)
    errors = {printable(key): _error(got.get(key), want.get(key)) for key in got | want}
    loss, written = None, None
    if accuracy:
        exceeded = tolerance if max(errors.values(), default=0) > tolerance else None
        loss = find_loss(variant.snapshot(), parsed, device, exceeded)
        if loss.reproducer:
            written = loss.reproducer.write(script or Path(tempfile.mkdtemp(prefix="ttc-fault-")))
    return Findings(
        model=name,
        program=program,
        target=device.target,
        precision=parsed.precision,
        fast_math=parsed.fast_math,
        tolerance=tolerance,
        errors=errors,
        measured=measured,
        accuracy=loss,
        script=written,
        refuses_fallbacks=options.get("fallback") == "error",
    )
