"""aten-to-ttnn, the whole pipeline, and every pass by name."""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects.text import verify
from ttc.errors import OptionError
from ttc.passes.aten.recognize import Recognize
from ttc.passes.aten_to_tt import ConvertAtenToTt
from ttc.passes.finalize.deallocate import InsertDeallocations
from ttc.passes.finalize.hoist_weights import HoistWeights
from ttc.passes.finalize.traces import OutlineTraces
from ttc.passes.fuse.batch_norm import FoldBatchNorm
from ttc.passes.fuse.heads import FuseHeads
from ttc.passes.fuse.neighbors import FuseNeighbors
from ttc.passes.fuse.patches import EmbedPatches
from ttc.passes.fuse.rotary import FuseRotary
from ttc.passes.legalize import LEGALIZERS, VerifyLegal
from ttc.passes.mesh import Distribute
from ttc.passes.plan.convolutions import PrepareConvolutions
from ttc.passes.plan.kernels import ConfigureKernels
from ttc.passes.plan.layouts import ChooseLayouts
from ttc.passes.plan.memory import PlanMemory
from ttc.passes.plan.precision import CompressWeights
from ttc.passes.simplify.canonicalize import Canonicalize
from ttc.passes.simplify.carries import SimplifyCarries
from ttc.passes.simplify.channels_last import KeepChannelsLast
from ttc.passes.simplify.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ttc.passes.simplify.fold_constants import FoldConstants
from ttc.passes.simplify.invariants import HoistInvariants
from ttc.passes.simplify.sink_movement import SinkMovement
from ttc.progress import stage

OPT_LEVELS = (2, 1, 0)


@dataclass(frozen=True)
class AtenToTtnn(ModulePass):
    """From the aten dialect to tt ops that ttnn accepts."""

    name = "aten-to-ttnn"

    target: str | None = None
    precision: str = "keep"
    opt_level: int = 2
    trace: bool = False

    def passes(self) -> list[ModulePass]:
        if self.opt_level not in OPT_LEVELS:
            raise OptionError(f"opt_level must be one of {', '.join(map(str, OPT_LEVELS))}, not {self.opt_level}")
        cse, canonicalize, fold = CommonSubexpressionElimination(), Canonicalize(), FoldConstants()
        channels_last, carries, invariants = KeepChannelsLast(), SimplifyCarries(), HoistInvariants()
        images = [EmbedPatches(), fold, channels_last, carries, channels_last, canonicalize, FoldBatchNorm()]
        fusions = [
            cse,
            FuseRotary(),
            SinkMovement(),
            fold,
            FuseHeads(),
            SinkMovement(),
            invariants,
            FuseNeighbors(),
            fold,
        ]
        dtype, rank, *placement = LEGALIZERS
        levels: list[tuple[bool, list[ModulePass]]] = [
            (self.opt_level > 0, [cse, Recognize()]),
            (True, [ConvertAtenToTt(self.target, self.precision), DeadCodeElimination(), cse]),
            (True, [Distribute()]),
            (self.opt_level > 0, [*images, *fusions]),
            (True, [dtype, rank]),
            (self.opt_level > 0, [canonicalize, ChooseLayouts()]),
            (True, [*placement]),
            (self.opt_level > 0, [cse, canonicalize, carries, canonicalize, invariants, cse]),
            (self.precision == "bfloat8", [CompressWeights()]),
            (True, [ConfigureKernels(), PrepareConvolutions(), HoistWeights()]),
            (self.trace, [OutlineTraces()]),
            (self.opt_level > 1, [PlanMemory()]),
            (True, [InsertDeallocations(), VerifyLegal()]),
        ]
        return [step for wanted, steps in levels if wanted for step in steps]

    def apply(self, ctx: Context, op: ModuleOp, after: Callable[[str, ModuleOp], object] = lambda *_: None) -> None:
        collecting = gc.isenabled()
        gc.disable()  # Each full collection walks the whole module, which makes large ones quadratic.
        try:
            for step in self.passes():
                with stage(step.name):
                    step.apply(ctx, op)
                after(step.name, op)
            verify(op)
        finally:
            if collecting:
                gc.enable()


_EVERYTHING = AtenToTtnn(precision="bfloat8", trace=True)
PASSES: dict[str, type[ModulePass]] = {step.name: type(step) for step in (_EVERYTHING, *_EVERYTHING.passes())}
