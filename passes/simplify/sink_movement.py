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

_MORE_PADDING = 1.5  # How many more tiles an op may work on, to save a move.


def _movable(value: SSAValue, user: tt.TtOp) -> tt.TtOp | None:
    """The permute or reshape that gives `value`, if it can go behind `user`. One of an upload is free anyway."""
    move = private_producer(value, tt.PermuteOp, user) or private_producer(value, tt.ReshapeOp, user)
    if move is None or is_constant(move.input) or (move.may_view and producer(move.input, tt.FromTorchOp)):
        return None
    before, after = (tt.spec_of(x)._replace(layout=tt.Layout.TILE).nbytes for x in (move.input, value))
    return move if before <= _MORE_PADDING * after else None


def _keeps_rows(move: tt.TtOp) -> bool:
    if isinstance(move, tt.PermuteOp):
        return bool(move.dims[-1] == len(move.dims) - 1)
    return shape_of(move.operands[0])[-1:] == shape_of(move.result)[-1:]


def _move_again(b: Builder, move: tt.TtOp, value: SSAValue, shape: Shape) -> SSAValue:
    return b.permute(value, move.dims) if isinstance(move, tt.PermuteOp) else b.reshape(value, shape)


def _are_alike(first: tt.TtOp, second: tt.TtOp) -> bool:
    same_source = shape_of(first.operands[0]) == shape_of(second.operands[0])
    return same_source and (first.name, first.properties) == (second.name, second.properties)


def _unmoved(b: Builder, value: SSAValue, move: tt.TtOp, user: tt.TtOp) -> SSAValue | None:
    """Another operand of an elementwise op as it would be before `move`, if that costs nothing."""
    other, shape, source = _movable(value, user), shape_of(value), shape_of(move.operands[0])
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
    move = next(filter(None, (_movable(value, op) for value in op.operands if shape_of(value) == shape)), None)
    if move is None or any(rank_of(move.operands[0]) > needs.max_rank for needs, _ in op.tensors()):
        return None
    before = {value: _unmoved(b, value, move, op) for value in op.operands}
    if not all(before.values()):
        return None

    def unmoved(leaf: Any) -> Any:
        return before[leaf] if isinstance(leaf, SSAValue) else leaf

    arguments = {name: map_leaves(unmoved, given) for name, given in op.arguments.items()}
    return _move_again(b, move, b.copy(op, **arguments).result, shape)


@rules.on(tt.LinearOp, tt.NormOp)
def past_work_on_rows(b: Builder, op: tt.LinearOp | tt.NormOp) -> SSAValue | None:
    move = _movable(op.operands[0], op)
    if move is None or not _keeps_rows(move) or (isinstance(op, tt.NormOp) and op.residual_input_tensor):
        return None
    return _move_again(b, move, b.copy(op, input=move.operands[0]).result, shape_of(op.result))


@rules.on(tt.LinearOp)
def into_the_weight(b: Builder, op: tt.LinearOp) -> SSAValue | None:
    """A permute within what is flattened to a row only reorders the weight's rows."""
    flatten = private_producer(op.input, tt.ReshapeOp, op)
    permute = flatten and private_producer(flatten.input, tt.PermuteOp, flatten)
    if not permute or not is_constant(op.weight):
        return None
    shape, (size, columns) = shape_of(permute.result), shape_of(op.weight)
    first = next((dim for dim in range(len(shape)) if math.prod(shape[dim:]) == size), None)
    if first is None or permute.dims[:first] != tuple(range(first)):
        return None
    order = (*inverse_permutation([dim - first for dim in permute.dims[first:]]), len(shape) - first)
    weight = b.reshape(b.permute(b.reshape(op.weight, (*shape[first:], columns)), order), (size, columns))
    return b.copy(op, input=b.reshape(permute.input, shape_of(op.input)), weight=weight).result


def _runs(shape: Shape, cuts: set[int]) -> list[list[int]]:
    """The dimensions longer than one, in groups that end where the product so far is one of `cuts`."""
    runs: list[list[int]] = [[]]
    for dim, product in enumerate(accumulate(shape, mul)):
        if shape[dim] > 1:
            runs[-1].append(dim)
            if product in cuts:
                runs.append([])
    return runs[:-1]


@rules.on(tt.PermuteOp)
def past_a_reshape(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    """Two permutes are one, if the reshape between them splits or merges only what the first leaves together."""
    reshape = producer(op.input, tt.ReshapeOp)
    first = reshape and producer(reshape.input, tt.PermuteOp)
    if not first or not op.input.has_one_use():
        return None
    old, new = shape_of(first.result), shape_of(op.input)
    cuts = set(accumulate(old, mul)) & set(accumulate(new, mul))
    long_dims = [dim for dim, size in enumerate(shape_of(first.input)) if size > 1]
    places = [[long_dims.index(first.dims[dim]) for dim in run] for run in _runs(old, cuts)]
    if any(place != list(range(place[0], place[0] + len(place))) for place in places):
        return None
    order = [dim for dim, size in enumerate(new) if size == 1]
    order += (dim for _, run in sorted(zip(places, _runs(new, cuts), strict=True)) for dim in run)
    return b.permute(b.reshape(first.input, [new[dim] for dim in order]), [order.index(dim) for dim in op.dims])


@dataclass(frozen=True)
class SinkMovement(RulePass):
    """Push permutes and reshapes past their users, until they cancel or fold into a weight."""

    name = "tt-sink-movement"
    rules = rules
