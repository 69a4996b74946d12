"""Finds a plan that ttnn accepts: runs the passes, tries the result, and backs off wherever it fails."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ttc.dialects import aten, tt
from ttc.dialects.origin import Origin, identity_of
from ttc.dialects.text import TtcContext, to_text
from ttc.driver.options import CHOICES, Options
from ttc.driver.report import make_report
from ttc.driver.trial import try_out
from ttc.driver.wording import in_units
from ttc.errors import TtcError, printable
from ttc.passes.aten.identify import IdentifyOps
from ttc.progress import stage
from ttc.runtime.devices import Device

log = logging.getLogger("ttc")


def _back_off(module: ModuleOp, failures: dict[tt.TtOp, str]) -> None:
    """Note in the aten module the config with which each op failed. With none left, its aten op falls back."""
    rejections = tt.Rejections(module)
    tried = {op: rejections.config_of(op) for op in failures}
    may_be_replaced = {op for op in failures if op.has_general_form and rejections.remaining(op)}
    for op, config in tried.items():
        log.info("ttc: %s: %s; trying another plan", Origin.of(op), failures[op])
        rejections.add(op, config)
    lowered = {identity_of(op): op for op in module.walk() if isinstance(op, aten.AtenOp) and not op.fallback_reason}
    for op, reason in failures.items():
        if rejections.remaining(op) or op in may_be_replaced:
            continue
        if (source := lowered.get(identity_of(op))) is None:
            raise TtcError(f"{Origin.of(op)}: {reason}")
        source.attributes.setdefault(aten.FALLBACK, StringAttr(reason))


def _require_room(legal: ModuleOp, options: Options, device: Device) -> None:
    report, target = make_report(legal, device.kind), tt.target_of(legal)
    if report.dram_bytes > target.dram:
        weights, others = map(in_units, (report.weight_bytes, report.dram_bytes - report.weight_bytes))
        narrower = dict(pairwise(CHOICES["precision"])).get(options.precision)
        smaller = f' or precision="{narrower}"' if narrower else ""
        raise TtcError(
            f"the model needs {in_units(report.dram_bytes)} of DRAM, {weights} for weights and {others} for "
            f"activations, but the chip has {in_units(target.dram)}. Use smaller inputs{smaller}, or split it "
            f"with chips={2 * target.chips}"
        )


def _dumper(parent: str | os.PathLike[str], module: ModuleOp) -> Callable[[str, ModuleOp], None]:
    """A function that writes the IR after a pass. Each run of the pipeline gets the next free number as its folder."""
    steps = count()

    def dump(name: str, module: ModuleOp) -> None:
        (folder / f"{next(steps):02}-{name}.mlir").write_text(to_text(module), encoding="utf-8")

    try:
        Path(parent).mkdir(parents=True, exist_ok=True)
        for folder in (Path(parent, str(number)) for number in count()):
            with suppress(FileExistsError):
                folder.mkdir()
                break
    except OSError as error:
        raise TtcError(f"dump_ir cannot write to {printable(parent)}: {error.strerror}") from None
    dump("imported", module)
    return dump


def lower_until_accepted(module: ModuleOp, options: Options, device: Device) -> ModuleOp:
    """The legal form of an aten module. What the trials teach is noted in `module`, for the passes to repeat."""
    IdentifyOps().apply(TtcContext(), module)
    while True:
        legal = module.clone()
        if options.dump_ir is None:
            options.pipeline.apply(TtcContext(), legal)
        else:
            options.pipeline.apply(TtcContext(), legal, _dumper(options.dump_ir, module))
        _require_room(legal, options, device)
        with stage("trying the plan on the device"):
            failures = try_out(legal, device)
        if not failures:
            return legal
        _back_off(module, failures)
