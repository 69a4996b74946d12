"""One functional graph with static shapes, from import to something that runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ttc.capture.importer import Argument, Imported
from ttc.capture.outputs import Result, lay_out
from ttc.dialects import tt
from ttc.dialects.text import TtcContext
from ttc.emit import emit
from ttc.errors import TtcError
from ttc.fallback import FallbackPolicy
from ttc.options import Options
from ttc.passes.pipeline import AtenToTtnn
from ttc.report import make_report
from ttc.runtime.devices import Device
from ttc.runtime.executable import Executable


class CompiledGraph:
    def __init__(self, imported: Imported, options: Options, device: Device, policy: FallbackPolicy) -> None:
        self._imported = imported
        tt.set_target(imported.module, device.target)
        self.aten, self.tt = imported.module, imported.module.clone()
        AtenToTtnn(None, options.precision, options.opt_level).apply(TtcContext(), self.tt)
        self.report = make_report(self.tt, device.kind)
        for fallback in self.report.fallbacks:
            policy.notify(fallback)
        if self.report.weight_bytes > device.target.dram:
            sizes = f"{self.report.weight_bytes / 1e9:.1f} GB, but the chip has {device.target.dram / 1e9:.1f} GB"
            raise TtcError(f'the weights need {sizes} of DRAM; precision="bfloat16" halves float32 ones')
        self.source = emit(self.tt)
        self._executable = Executable(self.source, list(imported.weights), device)

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        imported = self._imported
        weights = [args[x.index] if isinstance(x, Argument) else x for x in imported.weights.values()]
        results = self._executable(weights, [args[x.index] for x in imported.inputs])
        laid_out = lay_out([x for x in imported.outputs if isinstance(x, Result)], results)
        return [args[x.index] if isinstance(x, Argument) else laid_out.get(x, x) for x in imported.outputs]
