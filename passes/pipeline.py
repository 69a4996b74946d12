"""aten-to-ttnn, the whole pipeline, and every pass by name."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects.text import verify
from ttc.errors import OptionError
from ttc.passes.aten_to_tt import ConvertAtenToTt
from ttc.passes.canonicalize import Canonicalize
from ttc.passes.carries import SimplifyCarries
from ttc.passes.channels_last import KeepChannelsLast
from ttc.passes.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ttc.passes.constants import FoldConstants
from ttc.passes.deallocate import InsertDeallocations
from ttc.passes.fold_batch_norm import FoldBatchNorm
from ttc.passes.fuse_heads import FuseHeads
from ttc.passes.hoist import HoistWeights
from ttc.passes.invariants import HoistInvariants
from ttc.passes.legalize import LEGALIZERS, VerifyLegal
from ttc.passes.prepare_convolutions import PrepareConvolutions

OPT_LEVELS = (2, 1, 0)


@dataclass(frozen=True)
class AtenToTtnn(ModulePass):
    """From the aten dialect to tt ops that ttnn accepts."""

    name = "aten-to-ttnn"

    target: str | None = None
    precision: str = "keep"
    opt_level: int = 2

    def passes(self) -> list[ModulePass]:
        if self.opt_level not in OPT_LEVELS:
            raise OptionError(f"opt_level must be one of {', '.join(map(str, OPT_LEVELS))}, not {self.opt_level}")
        cse, canonicalize, fold = CommonSubexpressionElimination(), Canonicalize(), FoldConstants()
        channels_last, carries, invariants = KeepChannelsLast(), SimplifyCarries(), HoistInvariants()
        images = [channels_last, carries, channels_last, canonicalize, FoldBatchNorm()]
        optimize = [fold, *images, cse, FuseHeads(), fold, invariants]
        return [
            ConvertAtenToTt(self.target, self.precision),
            DeadCodeElimination(),
            cse,
            *(optimize if self.opt_level else ()),
            *LEGALIZERS,
            *((cse, canonicalize, carries, canonicalize, invariants, cse) if self.opt_level else ()),
            PrepareConvolutions(),
            HoistWeights(),
            InsertDeallocations(),
            VerifyLegal(),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)
        verify(op)


PASSES: dict[str, type[ModulePass]] = {step.name: type(step) for step in (AtenToTtnn(), *AtenToTtnn().passes())}
