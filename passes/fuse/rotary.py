"""tt-fuse-rotary: `x * cos + concat(-second half, first half) * sin` is one op."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import broadcast, dtype_of, rank_of, shape_of, with_size
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()


def _half_of(value: SSAValue, index: int) -> SSAValue | None:
    if (cut := producer(value, tt.SliceOp)) is None:
        return None
    shape, half = shape_of(cut.input), shape_of(cut.input)[-1] // 2
    bounds = with_size((0,) * len(shape), -1, index * half), with_size(shape, -1, (index + 1) * half), {1}
    return cut.input if (cut.starts, cut.ends, set(cut.steps)) == bounds else None


def _unrotated(value: SSAValue) -> SSAValue | None:
    joined = producer(value, tt.ConcatOp)
    if joined is None or joined.dim != -1 or len(joined.inputs) != 2:
        return None
    negated = producer(joined.inputs[0], tt.NegOp)
    return x if negated and (x := _half_of(negated.input, 1)) is _half_of(joined.inputs[1], 0) else None


def _orders(value: SSAValue, kind: type[tt.ArithmeticOp]) -> list[tuple[SSAValue, SSAValue]]:
    op = producer(value, kind)
    return [(op.lhs, op.rhs), (op.rhs, op.lhs)] if op and len(op.operands) == 2 and not op.all_activations else []


def _fits(x: SSAValue, *tables: SSAValue) -> bool:
    """In float32, the kernel would keep three digits where the separate ops keep all."""
    *_, length, size = shape_of(x)
    shared = all(broadcast(shape_of(table), (1, 1, length, size)) == (1, 1, length, size) for table in tables)
    in_tiles = size == tt.TILE_SIZE or size % (2 * tt.TILE_SIZE) == 0
    return shared and in_tiles and all(dtype_of(value) == tt.DType.BF16 for value in (x, *tables))


@rules.on(tt.AddOp)
def rotary(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    for plain, turned in _orders(op.result, tt.AddOp) if rank_of(op.result) == 4 else ():
        for rotated, sin in _orders(turned, tt.MultiplyOp):
            for x, cos in _orders(plain, tt.MultiplyOp):
                if _unrotated(rotated) is x and shape_of(x) == shape_of(op.result) and _fits(x, cos, sin):
                    return b(tt.RotaryOp, x, *(b.expand(table, (1, 1, *shape_of(x)[2:])) for table in (cos, sin)))
    return None


@dataclass(frozen=True)
class FuseRotary(RulePass):
    """Make one op of a rotary embedding."""

    name = "tt-fuse-rotary"
    rules = rules
