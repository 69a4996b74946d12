"""tt-join-device-weights: one linear and one split for query, key and value, whose weights lie on the device.

Those change in each step, so they are joined in each call. That pays while the copy is cheaper than the calls it saves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ttc.dialects import tt
from ttc.dialects.module import ON_DEVICE, argument_attribute, is_training
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import private_producer
from ttc.passes.simplify.cleanup import CommonSubexpressionElimination, DeadCodeElimination


class _Projection(NamedTuple):
    linear: tt.LinearOp
    split: tt.ToHeadsOp


def _projection(split: tt.ToHeadsOp) -> _Projection | None:
    reshape = private_producer(split.input, tt.ReshapeOp, split)
    linear = private_producer(reshape.input, tt.LinearOp, reshape) if reshape else None
    if linear is None or linear.activation or not linear.transpose_b:
        return None
    are_given = all(argument_attribute(x, ON_DEVICE) is not None for x in linear.operands[1:])
    have_one_dtype = len(set(map(dtype_of, (*linear.operands, linear.result)))) == 1
    return _Projection(linear, split) if are_given and have_one_dtype else None


def _fit_together(parts: Sequence[_Projection]) -> bool:
    """Whether they can be a query, a key and a value, in that order."""
    if len(parts) != 3 or len({(part.linear.parent, part.linear.bias is None) for part in parts}) > 1:
        return False
    query, key, value = (shape_of(part.split.result) for part in parts)
    return key == value and query[1] % key[1] == 0 and (query[0], *query[2:]) == (key[0], *key[2:])


def _time(ops: Iterable[Operation], target: tt.Target) -> float:
    """The time of the chip, and that of the host for the calls. A step of training often waits for the latter."""
    kernels = (op for op in ops if isinstance(op, tt.TtOp) and not op.is_view)
    return sum(op.time(op.as_planned, target) + DISPATCH for op in kernels)


def _join(parts: Sequence[_Projection], first: tt.LinearOp, target: tt.Target) -> None:
    b, (query, key, _) = Builder(first, target), parts
    batch, heads, length, _ = shape_of(query.split.result)
    weight = b.concat([part.linear.weight for part in parts], -2)
    bias = None
    if first.bias:  # ttnn would take tensors of rank 1 out of their tiles to join them.
        bias = b.reshape(b.concat([b.with_rank(part.linear.bias, 2) for part in parts], -1), shape_of(weight)[:1])
    rows = b.reshape(b.copy(first, weight=weight, bias=bias).result, (batch, length, shape_of(weight)[0]))
    split = b.op(tt.SplitHeadsOp, rows, num_heads=heads, num_kv_heads=key.split.num_heads)
    if _time(b.ops, target) >= _time((op for part in parts for op in part), target):
        b.discard()
        return
    Rewriter.insert_op(b.take(), InsertPoint.before(first))
    for part, result in zip(parts, split.results, strict=True):
        part.split.result.replace_all_uses_with(result)


@dataclass(frozen=True)
class JoinDeviceWeights(ModulePass):
    """In training, join the weights of query, key and value on the device, if the estimate says that this is faster."""

    name = "tt-join-device-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        if not is_training(op) or target.chips > 1:  # Each chip may hold other rows of a weight.
            return
        CommonSubexpressionElimination().apply(ctx, op)  # Keys are split once to be saved, and once for the scores.
        position = {call: index for index, call in enumerate(op.walk())}
        by_input: dict[SSAValue, list[_Projection]] = defaultdict(list)
        for call in position:
            if isinstance(call, tt.ToHeadsOp) and (part := _projection(call)):
                by_input[part.linear.input].append(part)
        for parts in by_input.values():
            parts.sort(key=lambda part: -part.split.num_heads)
            if _fit_together(parts):
                _join(parts, min((part.linear for part in parts), key=position.__getitem__), target)
        DeadCodeElimination().apply(ctx, op)
