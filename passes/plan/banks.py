"""tt-shard-weights: deal a weight out to DRAM's banks, where a product of few rows would wait for it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import FORWARD, UPDATED, argument_attribute, functions, ops_in
from ttc.dialects.tensors import divisors, dtype_of, shape_of
from ttc.dialects.tt.banked import banked_blocking, banked_bytes
from ttc.dialects.tt.blocking import compact_blocking, over_banks
from ttc.dialects.tt.timing.products import Product, product_time
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite

_DEEPEST_STEP = 8  # As in Tenstorrent's language models.
_L1_SHARE = 0.6
_DRAM_SHARE = 0.8  # The most that two forms of the weights may take, with the caches.


def _can_be_banked(op: tt.ProductOp, target: tt.Target) -> bool:
    _, weight, *bias = op.operands
    if op.is_batched or op.banks or op.transposes or any(size % tt.TILE_SIZE for size in shape_of(weight)):
        return False
    if bias and not is_constant(bias[0]) and op.argument("activation"):
        return False
    fills_banks = over_banks(tt.spec_of(weight), target.banks).has_fitting_shards
    return fills_banks and is_constant(weight) and weight.has_one_use()


def _with_one_row(op: tt.ProductOp) -> Product:
    """The product as a step of decoding has it. Nothing of it differs between the programs of one model."""
    weight = tt.spec_of(op.operands[1])
    dtype = tt.DType.F32 if weight.dtype == tt.DType.F32 else tt.DType.BF16
    x, result = (tt.Spec((1, size), dtype, memory=tt.Memory.L1) for size in weight.shape)
    return Product(x, weight, result, op.as_planned.passes, has_bias=True, activation=0, sums=op.sums_dtype)


def _depth_that_pays(plain: Product, target: tt.Target) -> int | None:
    """The deepest step that fits, if banks save more than a call. The planner spares most moves around them."""
    lhs, result = (tt.along_a_row(x, target.grid[0]) for x in (plain.lhs, plain.result))
    banked = plain._replace(lhs=lhs, rhs=over_banks(plain.rhs, target.banks), result=result)
    assert lhs.shards
    for depth in reversed(divisors(lhs.shards.width)):
        blocking = banked_blocking(banked, target.banks, depth)
        if depth <= _DEEPEST_STEP and banked_bytes(banked, blocking) <= _L1_SHARE * target.l1:
            unbanked = product_time(plain, compact_blocking(plain, target), target)
            saved = unbanked - product_time(banked, blocking, target)
            return depth if saved > DISPATCH else None
    return None


def _shard(rejections: tt.Rejections, is_crowded: bool, b: Builder, op: tt.ProductOp) -> SSAValue | None:
    x, weight, *biases = op.operands
    columns, banks = b.target.grid[0], b.target.banks
    has_few_rows = tt.spec_of(x).tiles[0] == 1 and b.has_kernel(tt.BankedLinearOp)
    if not (has_few_rows or is_crowded) or not _can_be_banked(op, b.target):
        return None
    if (depth := _depth_that_pays(_with_one_row(op), b.target)) is None:
        return None

    def dealt(constant: SSAValue) -> SSAValue:
        return b(tt.ToMemoryOp, constant, str(over_banks(tt.spec_of(constant), banks).place))

    has_constant_bias = any(map(is_constant, biases))
    operands = {"weight": dealt(weight), "bias": dealt(biases[0]) if has_constant_bias else None}
    kept = {name: op.arguments.get(name) for name in ("activation", "fidelity", "fast_math", "result_dtype")}
    if has_few_rows:
        x = b(tt.ToMemoryOp, x, str(tt.along_a_row(tt.spec_of(x), columns).place))
        product = b.op(tt.BankedLinearOp, x, **operands, columns=columns, banks=banks, depth=depth, **kept)
    else:
        product = b.op(tt.LinearOp, x, **operands, banks=banks, **kept)
        product.configure(rejections.config_for(product))
    result = b.to_memory(product.result, tt.Memory.DRAM)
    if biases and not has_constant_bias:  # A residual of one row.
        flattened = producer(biases[0], tt.ReshapeOp)
        residual = flattened.input if flattened and flattened.input.type == result.type else biases[0]
        result = b(tt.AddOp, result, b.cast(residual, dtype_of(result)))
    return result


@dataclass(frozen=True)
class ShardWeights(ModulePass):
    """Shard a weight over DRAM's banks, where that is estimated to make a product of few rows faster.

    A program of more rows reads an interleaved weight faster, and so holds its own form of each. Where DRAM has no
    room for both, a language model's programs all take the sharded one, and no other model's does.
    """

    name = "tt-shard-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = ops_in(op)
        weights = [x.result for x in calls if isinstance(x, tt.FromTorchOp) and x.is_constant]
        forward = functions(op).get(FORWARD)
        arguments = forward.args if forward else ()
        caches = [x for x in arguments if argument_attribute(x, UPDATED) and tt.is_ttnn(x)]
        weight_bytes, cache_bytes = (sum(tt.spec_of(x).nbytes for x in values) for values in (weights, caches))
        is_crowded = 2 * weight_bytes + cache_bytes > _DRAM_SHARE * tt.target_of(op).dram
        reads_tokens = any(isinstance(x, tt.EmbeddingOp) and is_constant(x.operands[1]) for x in calls)
        is_language_model = bool(caches) or reads_tokens
        if is_language_model or not is_crowded:
            rules = Rules()
            rules.on(tt.ProductOp)(partial(_shard, tt.Rejections(op), is_crowded))
            rewrite(ctx, op, rules, repeat=False)
