"""tt-sink-movement: push permutes and reshapes past their users, until they cancel or fold into a weight."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import Shape, inverse_permutation, rank_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules, private_producer

rules = Rules()

_MAX_GROWTH = 1.5  # By what factor tile padding may enlarge an op's operand, to save a permute or a reshape.


def _sinkable_move(value: SSAValue, user: tt.TtOp) -> tt.TtOp | None:
    """The permute or reshape that gives `value`, if it is worth sinking past `user`.

    That of a constant is not, and nor is the reshape of an upload, since other patterns remove those.
    """
    move = private_producer(value, tt.PermuteOp, user) or private_producer(value, tt.ReshapeOp, user)
    if move is None or is_constant(move.input) or (move.may_view and producer(move.input, tt.FromTorchOp)):
        return None
    before, after = (tt.spec_of(x)._replace(layout=tt.Layout.TILE).nbytes for x in (move.input, value))
    return move if before <= _MAX_GROWTH * after else None


def _keeps_rows(move: tt.TtOp) -> bool:
    """Whether a permute or a reshape leaves the last dimension alone."""
    if isinstance(move, tt.PermuteOp):
        return bool(move.dims[-1] == len(move.dims) - 1)
    return shape_of(move.operands[0])[-1:] == shape_of(move.result)[-1:]


def _move_again(b: Builder, move: tt.TtOp, value: SSAValue, shape: Shape) -> SSAValue:
    return b.permute(value, move.dims) if isinstance(move, tt.PermuteOp) else b.reshape(value, shape)


def _are_alike(first: tt.TtOp, second: tt.TtOp) -> bool:
    same_source = shape_of(first.operands[0]) == shape_of(second.operands[0])
    return same_source and (first.name, first.properties) == (second.name, second.properties)


def _before_move(b: Builder, value: SSAValue, move: tt.TtOp, user: tt.TtOp) -> SSAValue | None:
    """An operand of the elementwise op `user`, with `move` undone, if that costs nothing at run time."""
    shape, source = shape_of(value), shape_of(move.operands[0])
    other = _sinkable_move(value, user)
    if other and _are_alike(other, move):
        return other.operands[0]
    if math.prod(shape[:-1]) == 1 and (math.prod(shape) == 1 or _keeps_rows(move)):
        return b.reshape(value, shape[-1:] if source else ())
    if not is_constant(value):
        return None
    if isinstance(move, tt.PermuteOp):
        return b.permute(b.with_rank(value, len(source)), inverse_permutation(move.dims))
    return b.reshape(value, source) if shape == shape_of(move.result) else None


@rules.on(tt.ElementwiseOp, tt.TypecastOp)
def past_elementwise(b: Builder, op: tt.TtOp) -> SSAValue | None:
    shape = shape_of(op.result)
    moves = (_sinkable_move(value, op) for value in op.operands if shape_of(value) == shape)
    move = next(filter(None, moves), None)
    if move is None or any(rank_of(move.operands[0]) > needs.max_rank for needs, _ in op.tensors()):
        return None
    before = {value: _before_move(b, value, move, op) for value in op.operands}
    if not all(before.values()):
        return None

    def unmoved(leaf: Any) -> Any:
        return before[leaf] if isinstance(leaf, SSAValue) else leaf

    arguments = {name: map_leaves(unmoved, given) for name, given in op.arguments.items()}
    return _move_again(b, move, b.copy(op, **arguments).result, shape)


@rules.on(tt.LinearOp, tt.NormOp)
def past_work_on_rows(b: Builder, op: tt.LinearOp | tt.NormOp) -> SSAValue | None:
    move = _sinkable_move(op.operands[0], op)
    if move is None or not _keeps_rows(move) or (isinstance(op, tt.NormOp) and op.residual_input_tensor):
        return None
    return _move_again(b, move, b.copy(op, input=move.operands[0]).result, shape_of(op.result))


@rules.on(tt.LinearOp)
def into_the_weight(b: Builder, op: tt.LinearOp) -> SSAValue | None:
    """If a permute affects only dimensions that are then flattened for a linear, permute the weight's rows instead."""
    flatten = private_producer(op.input, tt.ReshapeOp, op)
    permute = private_producer(flatten.input, tt.PermuteOp, flatten) if flatten else None
    if permute is None or not is_constant(op.weight):
        return None
    shape = shape_of(permute.result)
    size, columns = shape_of(op.weight)
    first_flattened = next((dim for dim in range(len(shape)) if math.prod(shape[dim:]) == size), None)
    if first_flattened is None or permute.dims[:first_flattened] != tuple(range(first_flattened)):
        return None
    order = inverse_permutation([dim - first_flattened for dim in permute.dims[first_flattened:]])
    unflattened = b.reshape(op.weight, (*shape[first_flattened:], columns))
    weight = b.reshape(b.permute(unflattened, (*order, len(order))), (size, columns))
    return b.copy(op, input=b.reshape(permute.input, shape_of(op.input)), weight=weight).result


def _dim_groups(shape: Shape, cuts: set[int]) -> list[list[int]]:
    """The dimensions longer than one, in groups that end where the product so far is one of `cuts`."""
    groups: list[list[int]] = [[]]
    for dim, product in enumerate(accumulate(shape, mul)):
        if shape[dim] > 1:
            groups[-1].append(dim)
            if product in cuts:
                groups.append([])
    return groups[:-1]


@rules.on(tt.PermuteOp)
def past_a_reshape(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    """Two permutes are one, if the reshape between them splits or merges only what the first leaves together."""
    reshape = producer(op.input, tt.ReshapeOp)
    first = producer(reshape.input, tt.PermuteOp) if reshape else None
    if first is None or not op.input.has_one_use():
        return None
    # The reshape turns each group of old dimensions into one group of new ones.
    old, new = shape_of(first.result), shape_of(op.input)
    cuts = set(accumulate(old, mul)) & set(accumulate(new, mul))
    # Where each group's dimensions stood before the first permute, not counting those of size one.
    long_dims = [dim for dim, size in enumerate(shape_of(first.input)) if size > 1]
    places = [[long_dims.index(first.dims[dim]) for dim in group] for group in _dim_groups(old, cuts)]
    if any(place != list(range(place[0], place[0] + len(place))) for place in places):
        return None
    # Reshape first, to the new dimensions in the order that their groups had then.
    order = [dim for dim, size in enumerate(new) if size == 1]
    for _, group in sorted(zip(places, _dim_groups(new, cuts), strict=True)):
        order += group
    reshaped = b.reshape(first.input, [new[dim] for dim in order])
    return b.permute(reshaped, [order.index(dim) for dim in op.dims])


@dataclass(frozen=True)
class SinkMovement(RulePass):
    """Push permutes and reshapes past their users, until they cancel or fold into a weight."""

    name = "tt-sink-movement"
    rules = rules
