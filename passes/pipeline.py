"""aten-to-ttnn: the stages of the pipeline, with the reason for each pass's place, and what holds after each stage."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc import progress
from ttc.dialects.text import verify
from ttc.errors import OptionError, TtcError
from ttc.passes import contracts
from ttc.passes.aten.identify import IdentifyOps
from ttc.passes.aten.recognize import Recognize
from ttc.passes.aten_to_tt import ConvertAtenToTt
from ttc.passes.finalize.deallocate import InsertDeallocations
from ttc.passes.finalize.hoist_weights import HoistWeights
from ttc.passes.finalize.in_place import UpdateInPlace
from ttc.passes.finalize.moves import ShareMoves
from ttc.passes.finalize.reuse import ReuseShards
from ttc.passes.finalize.traces import OutlineTraces
from ttc.passes.fuse.batch_norm import FoldBatchNorm
from ttc.passes.fuse.casts import FuseCasts
from ttc.passes.fuse.columns import SplitProducts
from ttc.passes.fuse.decode import FuseDecode
from ttc.passes.fuse.device_weights import JoinDeviceWeights
from ttc.passes.fuse.heads import FuseHeads
from ttc.passes.fuse.key_bias import DropKeyBias
from ttc.passes.fuse.neighbors import FuseNeighbors
from ttc.passes.fuse.numbers import FuseNumbers
from ttc.passes.fuse.patches import EmbedPatches
from ttc.passes.fuse.pointwise import LinearizeConvolutions
from ttc.passes.fuse.projections import FuseProjections
from ttc.passes.fuse.rotary import FuseRotary
from ttc.passes.fuse.shuffles import FuseShuffles
from ttc.passes.fuse.strides import FoldStrides
from ttc.passes.fuse.sums import FuseSums
from ttc.passes.fuse.transposes import FuseTransposes
from ttc.passes.legalize import LegalizeDtype, LegalizeLayout, LegalizeMemory, LegalizeRank, LegalizeTile, VerifyLegal
from ttc.passes.legalize.rows import LegalizeRows
from ttc.passes.mesh import Distribute
from ttc.passes.plan.attention import SplitAttention
from ttc.passes.plan.banks import ShardWeights
from ttc.passes.plan.byte_uploads import UploadBytes
from ttc.passes.plan.caches import CompressCaches
from ttc.passes.plan.convolutions import PrepareConvolutions
from ttc.passes.plan.dense_tiles import FillTiles
from ttc.passes.plan.fast_math import CompressActivations, UseFastMath
from ttc.passes.plan.kernels import ConfigureKernels
from ttc.passes.plan.layouts import ChooseLayouts
from ttc.passes.plan.long_rows import SpreadLongRows
from ttc.passes.plan.memory import PlanMemory
from ttc.passes.plan.precision import CompressFeedForward, CompressWeights
from ttc.passes.plan.rounding import RoundWeights
from ttc.passes.plan.scores import MaskInSoftmax
from ttc.passes.plan.skips import MoveSkips, SetSkipsAside
from ttc.passes.plan.totals import AddInProducts
from ttc.passes.simplify.canonicalize import Canonicalize
from ttc.passes.simplify.carries import SimplifyCarries
from ttc.passes.simplify.channels_last import KeepChannelsLast
from ttc.passes.simplify.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ttc.passes.simplify.fold_constants import FoldConstants
from ttc.passes.simplify.invariants import HoistInvariants
from ttc.passes.simplify.packing import PackRows
from ttc.passes.simplify.results import ReturnAsMade
from ttc.passes.simplify.sink_movement import SinkMovement
from ttc.passes.stages import Fixpoint, Settings, Stage, Step

OPT_LEVELS = (2, 1, 0)

CSE = CommonSubexpressionElimination()


def _aten(settings: Settings) -> Iterator[Step]:
    yield IdentifyOps()  # First, so that whatever is made of an op inherits its identity.
    if settings.opt_level > 0:
        yield CSE  # A formula is known by using one value twice.
        yield Recognize()  # Before conversion, which would put casts and reshapes between a formula's steps.


def _convert(settings: Settings) -> Iterator[Step]:
    yield ConvertAtenToTt(settings.target, settings.precision)
    yield DeadCodeElimination()  # Each lowering ends in a download, which the next one has seen through.
    yield CSE  # Each lowering has uploaded its operands for itself.
    yield Distribute()  # Before any optimisation, so that all later passes see an ordinary program of a smaller batch.


def _simplify(settings: Settings) -> Iterator[Step]:
    if settings.opt_level > 0:
        yield EmbedPatches()  # While the permutes that it cancels still stand next to the convolution.
        yield FoldStrides()  # Likewise.
        yield FoldConstants()  # So that no permute of a weight is taken for that of an image.
        yield Fixpoint(KeepChannelsLast(), SimplifyCarries())  # A permute can go round a loop to meet its inverse.
        yield ReturnAsMade()  # Now the permutes of the saved images have reached the end.
        yield Canonicalize()  # Not before, since it makes reshapes of some permutes by which images are known.


def _fuse(settings: Settings) -> Iterator[Step]:
    if settings.opt_level > 0:
        yield FoldBatchNorm()  # Before an activation joins the convolution, after which no scale can.
        yield CSE  # Query, key and value are joined only if they have one input.
        yield FuseRotary()  # Before its steps are moved apart. The fusion of heads looks through the one op.
        yield FuseDecode()  # Likewise, and the reshapes that it leaves meet their inverses in the next passes.
        yield CSE  # Each layer has looked at the mask for itself.
        yield Fixpoint(SinkMovement(), Canonicalize(), FoldConstants(), FuseHeads())
        yield FuseProjections()  # For those that the fusion of heads has left.
        yield DropKeyBias()  # With the heads split by one op, it is known which columns are keys.
        yield SplitProducts()  # Not before the heads are fused, which needs query, key and value in one tensor.
        yield PackRows()  # With the heads fused, it is known which rows attention needs apart.
        yield ReturnAsMade()  # Again, for the reshapes that have sunk since.
        yield FuseShuffles()  # With the reshapes that packing has left.
        yield HoistInvariants()  # Before an op that could leave a loop is fused into one that cannot.
        yield FuseNeighbors()  # Last, since the other fusions take only ops with nothing fused into them.
        yield LinearizeConvolutions()  # With the activations fused, each convolution's neighbours are known.
        yield SplitProducts()  # For the linears that were convolutions.
        yield FoldConstants()  # For the biases and weights that the fusions have reshaped.
        yield FuseTransposes()  # After every pass that looks at a product's rows or columns.
        yield JoinDeviceWeights()  # Now each weight is read as it lies.
        yield FuseCasts()  # After the fusions, which take only ops of one dtype.
        yield FuseNumbers()  # With the casts taken in, it is known which ops compute in float32.
        yield FuseSums()  # With the transposes taken in, it is known which rows a product sums over.
        yield SpreadLongRows()  # After the fusions, which need softmax and the norms whole.
        yield FillTiles()  # Last, since tt-sink-movement would move its reshapes.


def _legalize(settings: Settings) -> Iterator[Step]:
    yield LegalizeDtype()  # First, since its casts need layouts and memories like any other op.
    yield LegalizeRank()  # Likewise its reshapes.
    yield LegalizeRows()  # The dtype says how long a row may be, and the rank's repeats may have long ones.
    yield LegalizeRank()  # For the pads that it adds.
    if settings.opt_level > 0:
        yield Canonicalize()  # So that no layout is chosen for the sake of an op that then goes away.
        yield ChooseLayouts()  # For the ops that take either. The legaliser then converts for those that do not.
    yield LegalizeLayout()
    yield LegalizeTile()  # Only tiles have padding, and no conversion may come between a fill and its op.
    yield LegalizeMemory()  # Last, since all the other conversions run on the device.
    if settings.opt_level > 0:  # Each op's operands were converted apart, so there is much to merge and to cancel.
        yield Fixpoint(CSE, Canonicalize(), SimplifyCarries(), HoistInvariants())


def _plan(settings: Settings) -> Iterator[Step]:
    yield UploadBytes()  # Now each upload has taken in the casts and the layouts that it can.
    if settings.opt_level > 1:
        yield SplitAttention()  # After all that could move its parts apart, and while their weights can be reordered.
        yield FoldConstants()
        yield CSE  # The layers have each made their own form of one mask.
    if settings.has_block_floats and settings.opt_level == 0:
        yield FoldConstants()  # A linear's weight must be transposed before it is rounded.
    if settings.precision == "bfloat4":
        yield CompressFeedForward()  # The next pass takes the weights that this one leaves.
    if settings.has_block_floats:
        yield CompressWeights()  # Now each weight goes straight from its upload to its op.
        yield CompressCaches()
    if settings.fast_math:
        yield UseFastMath()
    if settings.fast_math and settings.has_block_floats:
        yield CompressActivations()  # No later pass adds an op that cannot read them.
    if settings.opt_level > 0:
        yield RoundWeights()  # After the last fold into a weight.
    if settings.opt_level > 1:
        yield AddInProducts()  # With the dtypes final, and after fast math, which must not narrow these sums.
        yield MaskInSoftmax()  # It overwrites the scores, so all equal ones must have been merged.
    yield ConfigureKernels()  # The fidelity depends on the weights' final dtypes.
    if settings.opt_level > 1:
        yield ShardWeights()  # It competes with each product's best config.
    yield PrepareConvolutions()  # The arrangement of the weights depends on the config.
    if settings.has_block_floats:
        yield CSE  # Products that share a weight have each compressed it for themselves.


def _finalize(settings: Settings) -> Iterator[Step]:
    yield HoistWeights()  # After every pass that makes ops of weights.
    yield UpdateInPlace()  # Now the weights are known for what they are, and no later pass reorders the device's ops.
    if settings.trace:
        yield OutlineTraces()  # With the weights' uploads gone, the runs between two transfers are long.
    if settings.opt_level > 1:
        yield SetSkipsAside()  # The order of the ops is final.
        yield PlanMemory()  # What crosses the edge of a function or a trace stays in DRAM, so those must be final.
        yield MoveSkips()
        yield LegalizeMemory()  # For the shards that the chosen configs need.
        yield ShareMoves()
        yield ReuseShards()  # Now each operand is the tensor that the kernel reads.
    yield InsertDeallocations()  # After the last change to the order of the ops.
    yield VerifyLegal()  # Whether or not the stages are checked, no illegal call may reach a chip.


_CONVERTED = (contracts.identified, contracts.converted)
_LEGAL = (*_CONVERTED, contracts.legal)
_PLANNED = (*_LEGAL, contracts.prepared)
STAGES = (
    Stage("aten", _aten, [contracts.identified]),
    Stage("convert", _convert, _CONVERTED),
    Stage("simplify", _simplify, _CONVERTED),
    Stage("fuse", _fuse, _CONVERTED),
    Stage("legalize", _legalize, _LEGAL),
    Stage("plan", _plan, _PLANNED),
    Stage("finalize", _finalize, [*_PLANNED, contracts.weights_hoisted, contracts.l1_stays_inside]),
)
PLUGIN_PASSES: dict[str, list[ModulePass]] = {each.name: [] for each in STAGES}  # They run at the end of their stage.


@contextmanager
def _blaming(added: ModulePass) -> Iterator[None]:
    try:
        yield
    except TtcError:
        raise
    except Exception as error:
        raise TtcError(f"the plug-in's pass {added.name} raised {error!r}. Mend the plug-in") from error


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Each full collection walks the whole module, which makes large ones quadratic."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class AtenToTtnn(Settings, ModulePass):
    """Run the whole pipeline, from the aten dialect to tt ops that ttnn accepts."""

    name = "aten-to-ttnn"

    def apply(self, ctx: Context, op: ModuleOp, after: Callable[[str, ModuleOp], object] = lambda *_: None) -> None:
        """`after` is called with the name of each pass that has run."""
        if self.opt_level not in OPT_LEVELS:
            raise OptionError(f"opt_level must be one of {', '.join(map(str, OPT_LEVELS))}, not {self.opt_level}")

        def run(one: ModulePass) -> None:
            with progress.stage(one.name):
                one.apply(ctx, op)
            after(one.name, op)

        with _no_garbage_collection():
            for stage in STAGES:
                for step in stage.steps(self):
                    for one in step.turns(op) if isinstance(step, Fixpoint) else [step]:
                        run(one)
                if self.check_stages:
                    stage.check(op, "ttc's own passes")
                for added in PLUGIN_PASSES[stage.name]:
                    with _blaming(added):
                        run(added)
                    stage.check(op, f"the plug-in's pass {added.name}")
            verify(op)


def _every_pass() -> Iterator[ModulePass]:
    everything = AtenToTtnn(precision="bfloat4", trace=True, fast_math=True)
    yield everything
    for stage in STAGES:
        for step in stage.steps(everything):
            yield from step.passes if isinstance(step, Fixpoint) else [step]


PASSES: dict[str, type[ModulePass]] = {one.name: type(one) for one in _every_pass()}
