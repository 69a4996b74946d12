"""Finds a plan that ttnn accepts: runs the passes, tries the result, and is more modest wherever it fails."""

from __future__ import annotations

import logging

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ttc.dialects import aten, tt
from ttc.dialects.origin import Origin
from ttc.dialects.program import step_down, steps_down
from ttc.dialects.text import TtcContext
from ttc.errors import TtcError
from ttc.options import Options
from ttc.passes.pipeline import AtenToTtnn
from ttc.passes.prepare_convolutions import MOST_PLANS
from ttc.runtime.devices import Device
from ttc.runtime.trial import try_out

log = logging.getLogger("ttc")


def _relent(module: ModuleOp, failed: Operation, reason: str) -> None:
    """After the most modest plan comes PyTorch."""
    log.info("ttc: %s: %s; trying another plan", Origin.of(failed), reason)
    if steps_down(module)[failed.location] < (MOST_PLANS if isinstance(failed, tt.ConvGeometry) else 1):
        step_down(module, failed.location)
        return
    sources = [op for op in module.walk() if isinstance(op, aten.AtenOp) and op.location == failed.location]
    if all(op.fallback_reason for op in sources):
        raise TtcError(f"{Origin.of(failed)}: {reason}")
    for op in sources:
        op.attributes[aten.FALLBACK] = StringAttr(reason)


def fit(module: ModuleOp, options: Options, device: Device) -> ModuleOp:
    """The legal form of an aten module. What the trials teach is noted in `module`, for the passes to repeat."""
    while True:
        legal = module.clone()
        AtenToTtnn(None, options.precision, options.opt_level, options.trace).apply(TtcContext(), legal)
        if not (failures := try_out(legal, device)):
            return legal
        for op in {op.location: op for op in reversed(failures)}.values():
            _relent(module, op, failures[op])
