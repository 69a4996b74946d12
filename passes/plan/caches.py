"""tt-compress-caches: keep as bfloat8 the keys and values that stay on the device between calls."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.control import terminator
from ttc.dialects.module import FORWARD, UPDATED, argument_attribute, functions
from ttc.dialects.tensors import dtype_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.edges import feed, receive
from ttc.passes.rewrite.rules import Rules, folds, rewrite

BF8, BF16 = tt.DType.BF8, tt.DType.BF16
_KEEPS_THE_BUFFER = (tt.UpdateOp, tt.ReshapeOp, tt.FillPaddingOp)

rules = Rules()


def _before_updates(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, _KEEPS_THE_BUFFER):
        value = value.owner.operands[0]
    return value


def _before_widening(value: SSAValue) -> SSAValue | None:
    """The bfloat8 tensor that `value` was cast from, if any."""
    cast = producer(value, tt.TypecastOp)
    return cast.input if cast and dtype_of(cast.input) == BF8 else None


@rules.on(tt.UpdateOp, tt.ReshapeOp, tt.SliceTilesOp)
def work_on_bfloat8(b: Builder, op: tt.TtOp) -> SSAValue | None:
    if (cache := _before_widening(op.operands[0])) is None or (isinstance(op, tt.ReshapeOp) and not op.is_view):
        return None
    first_parameter, *_ = op.parameters
    changes = {first_parameter: cache}
    if isinstance(op, tt.UpdateBlocksOp):  # It copies tiles as they are.
        changes["blocks"] = b.cast(op.blocks, BF8)
    return b.cast(b.copy(op, **changes).result, BF16)


@rules.on(tt.AttentionOp, tt.DecodeAttentionOp)
def attend_to_bfloat8(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    key, value = _before_widening(op.key), _before_widening(op.value)
    return b.copy(op, key=key, value=value).result if key and value else None


@rules.on(tt.TypecastOp)
def drop_the_round_trip(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    return _before_widening(op.input) if op.dtype == BF8 else None


@dataclass(frozen=True)
class CompressCaches(ModulePass):
    """Keep as bfloat8 the arguments that a program updates on the device, and then attends to."""

    name = "tt-compress-caches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = functions(op).get(FORWARD)
        if function is None or not any(argument_attribute(x, UPDATED) for x in function.args):
            return
        attentions = (call for call in function.walk() if isinstance(call, tt.AttentionOp | tt.DecodeAttentionOp))
        attended = {_before_updates(x) for call in attentions for x in (call.key, call.value)}
        returned = terminator(function.body.block)
        for index, value in enumerate(returned.operands):
            cache = _before_updates(value)
            if cache in attended and argument_attribute(cache, UPDATED) and dtype_of(cache) == BF16:
                b = Builder(returned, tt.target_of(op))
                feed(b, (returned, index), partial(b.cast, dtype=BF8))
                receive(b, cache, tt.TensorType(tt.spec_of(cache)._replace(dtype=BF8)), partial(b.cast, dtype=BF16))
        function.update_function_type()
        rewrite(ctx, op, rules, patterns_of=folds)
