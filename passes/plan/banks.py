"""tt-shard-weights: deal a weight out to DRAM's banks, where a product of few rows would wait for it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.dialects.tt.l1 import divisors
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite

_DEEPEST_STEP = 8  # As in Tenstorrent's language models.
_L1_SHARE = 0.6
_DRAM_SHARE = 0.4  # The most that the weights may take. A program of more rows holds its own form of each.


def _banked(b: Builder, op: tt.ProductOp, depth: int) -> tt.TtOp:
    (x, *constants), columns, banks = op.operands, b.target.grid[0], b.target.banks
    x = b(tt.ToMemoryOp, x, str(tt.along_a_row(tt.spec_of(x), columns).place))
    weight, *bias = (b(tt.ToMemoryOp, x, str(tt.over_banks(tt.spec_of(x), banks).place)) for x in constants)
    kept = {name: op.arguments.get(name) for name in ("activation", "fidelity", "fast_math", "result_dtype")}
    sizes = {"columns": columns, "banks": banks, "depth": depth}
    return b.op(tt.BankedLinearOp, x, weight, bias=bias[0] if bias else None, **sizes, **kept)


def _can_be_banked(op: tt.ProductOp, target: tt.Target) -> bool:
    x, weight, *bias = op.operands
    if tt.spec_of(x).tiles[0] > 1 or op.is_batched or any(size % tt.TILE_SIZE for size in shape_of(weight)):
        return False
    fills_banks = tt.over_banks(tt.spec_of(weight), target.banks).has_fitting_shards
    return fills_banks and all(is_constant(each) and each.has_one_use() for each in (weight, *bias))


def _if_faster(b: Builder, op: tt.ProductOp) -> SSAValue | None:
    """With the deepest steps that fit. The moves into its shards and out of them are two more calls."""
    shards = tt.along_a_row(tt.spec_of(op.operands[0]), b.target.grid[0]).shards
    assert shards
    for depth in (depth for depth in reversed(divisors(shards.width)) if depth <= _DEEPEST_STEP):
        banked = _banked(b, op, depth)
        fits = banked.own_l1_bytes(banked.as_planned, b.target) <= _L1_SHARE * b.target.l1
        if fits and banked.time(banked.as_planned, b.target) + 2 * DISPATCH < op.time(op.as_planned, b.target):
            return b.to_memory(banked.result, tt.Memory.DRAM)
        b.discard()
    return None


@dataclass(frozen=True)
class ShardWeights(ModulePass):
    """Shard a weight over DRAM's banks, where that is estimated to make a product of few rows faster."""

    name = "tt-shard-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        weights = (x.result for x in op.walk() if isinstance(x, tt.FromTorchOp) and x.is_constant)
        if sum(tt.spec_of(x).nbytes for x in weights) > _DRAM_SHARE * tt.target_of(op).dram:
            return
        rules = Rules()

        @rules.on(tt.ProductOp)
        def shard(b: Builder, product: tt.ProductOp) -> SSAValue | None:
            is_open = _can_be_banked(product, b.target) and b.has_kernel(tt.BankedLinearOp)
            return _if_faster(b, product) if is_open else None

        rewrite(ctx, op, rules, repeat=False)
