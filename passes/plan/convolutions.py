"""tt-prepare-convolutions: choose how each is sharded or sliced, and split off the preparation of its weights."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.module import steps_down
from ttc.dialects.tt.l1 import ConvPlan, convolution_bytes
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import rewrite

_L1_SHARE = 0.8  # The estimates are rough.
_BLOCK_ROWS = (0, 256, 128, 64, 32)
_SLICED = (ConvPlan(None), ConvPlan(None, tt.TILE_SIZE))

MOST_PLANS = 4 + len(_SLICED)


def _plans(op: tt.Conv2dOp, target: tt.Target) -> list[ConvPlan]:
    """From the best to the most modest."""

    def fits(plan: ConvPlan) -> bool:
        return convolution_bytes(op, plan, target) <= _L1_SHARE * target.l1

    # The pixels alone decide, so that neighbouring layers agree and need no resharding. Cores that have all the
    # channels of their pixels need not pass them to each other, which is worth leaving half of them idle.
    is_tall = tt.spec_of(op.result).shape[2] >= tt.TILE_SIZE * target.cores / 2
    schemes = ["height", "block", "width"] if is_tall else ["block", "height", "width"]
    schemes = ["height"] if op.in_channels < 2 * tt.TILE_SIZE else schemes
    sharded = [plan for scheme in schemes if fits(plan := ConvPlan(scheme, tt.TILE_SIZE))]
    larger = (ConvPlan(plan.shard_layout, rows) for plan in sharded[:1] for rows in _BLOCK_ROWS)
    return [*list(filter(fits, larger))[:1], *sharded, *_SLICED]


def _prepare(b: Builder, op: tt.Conv2dOp, plan: ConvPlan) -> SSAValue:
    shared = {name: op.argument(name) for name in tt.PrepareConvOp.parameters.keys() & op.parameters.keys()}
    shared |= {"input_layout": tt.spec_of(op.input_tensor).layout, **plan._asdict()}
    has_bias = op.bias_tensor is not None
    weight = b(tt.PrepareConvWeightsOp, weight_tensor=op.weight_tensor, has_bias=has_bias, **shared)
    bias = b(tt.PrepareConvBiasOp, bias_tensor=op.bias_tensor, **shared) if has_bias else None
    memory = tt.spec_of(op.result).memory
    return b.copy(op, weight_tensor=weight, bias_tensor=bias, memory_config=memory, **plan._asdict()).result


@dataclass(frozen=True)
class PrepareConvolutions(ModulePass):
    """Split off the preparation of each convolution's weights, for the config that it has."""

    name = "tt-prepare-convolutions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        steps = steps_down(op)

        def prepare(b: Builder, call: Operation) -> SSAValue | None:
            if not isinstance(call, tt.Conv2dOp) or call.shard_layout or any(map(tt.is_prepared, call.operands)):
                return None
            # The first step down only clears L1 of other tensors.
            plans = _plans(call, b.target)
            return _prepare(b, call, plans[min(max(steps[call.location] - 1, 0), len(plans) - 1)])

        rewrite(op, prepare, repeat=False)
