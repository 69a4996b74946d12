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
    """`x`, if `value` is half number `index` of `x` along the last dimension."""
    if (cut := producer(value, tt.SliceOp)) is None:
        return None
    shape = shape_of(cut.input)
    half = shape[-1] // 2
    starts, ends = with_size((0,) * len(shape), -1, index * half), with_size(shape, -1, (index + 1) * half)
    return cut.input if cut.starts == starts and cut.ends == ends and set(cut.steps) == {1} else None


def _before_rotation(value: SSAValue, negated_side: int = 0) -> SSAValue | None:
    """`x`, if `value` is `concat(second half of x, first half of x)` with one side negated."""
    joined = producer(value, tt.ConcatOp)
    if joined is None or joined.dim != -1 or len(joined.inputs) != 2:
        return None
    if (negated := producer(joined.inputs[negated_side], tt.NegOp)) is None:
        return None
    x = _half_of(negated.input, 1 - negated_side)
    return x if x is _half_of(joined.inputs[1 - negated_side], negated_side) else None


def _operands_both_ways(value: SSAValue, kind: type[tt.ArithmeticOp]) -> list[tuple[SSAValue, SSAValue]]:
    """The two tensors of which `value` is the plain sum or product, in both orders, or nothing."""
    op = producer(value, kind)
    return [(op.lhs, op.rhs), (op.rhs, op.lhs)] if op and len(op.operands) == 2 and not op.all_activations else []


def _has_kernel(x: SSAValue, *tables: SSAValue) -> bool:
    """Whether `tt.rotary` suits these. In float32, it would keep three digits where the separate ops keep all."""
    size = shape_of(x)[-1]
    in_tiles = size == tt.TILE_SIZE or size % (2 * tt.TILE_SIZE) == 0
    return in_tiles and all(dtype_of(value) == tt.DType.BF16 for value in (x, *tables))


def _fused(b: Builder, x: SSAValue, *tables: SSAValue) -> SSAValue:
    batch, heads, length, size = shape = shape_of(x)
    covered = broadcast((1, 1, 1, size), *map(shape_of, tables))
    if length == covered[1] == 1 and batch <= b.target.cores and b.has_kernel(tt.DecodeRotaryOp):
        rows = (b.reshape(b.expand(table, (batch, 1, 1, size)), (1, batch, 1, size)) for table in tables)
        rotated = b(tt.DecodeRotaryOp, b.reshape(x, (1, batch, heads, size)), *rows)
        return b.reshape(b.to_memory(rotated, tt.Memory.DRAM), shape)
    if covered[:2] == (1, 1):
        return b(tt.RotaryOp, x, *(b.expand(table, (1, 1, length, size)) for table in tables))
    # Each sequence has positions of its own. So all the heads count as one, with tables that every layer shares.
    as_one = (b.reshape(b.expand(value, shape), (1, 1, batch * heads * length, size)) for value in (x, *tables))
    return b.reshape(b(tt.RotaryOp, *as_one), shape)


@rules.on(tt.AddOp)
def rotary(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    if rank_of(op.result) != 4:
        return None
    for cos_term, sin_term in _operands_both_ways(op.result, tt.AddOp):
        for rotated, sin in _operands_both_ways(sin_term, tt.MultiplyOp):
            for x, cos in _operands_both_ways(cos_term, tt.MultiplyOp):
                if _before_rotation(rotated) is x and shape_of(x) == shape_of(op.result) and _has_kernel(x, cos, sin):
                    return _fused(b, x, cos, sin)
    return None


@rules.on(tt.AddOp)
def rotary_gradient(b: Builder, op: tt.ArithmeticOp) -> SSAValue | None:
    """The gradient turns back, after its product with `sin`. That is a rotary embedding with another `sin`."""
    if rank_of(op.result) != 4:
        return None
    for cos_term, sin_term in _operands_both_ways(op.result, tt.AddOp):
        product = _before_rotation(sin_term, negated_side=1)
        for turned, sin in _operands_both_ways(product, tt.MultiplyOp) if product else ():
            for x, cos in _operands_both_ways(cos_term, tt.MultiplyOp):
                size = shape_of(op.result)[-1]
                fits = shape_of(x) == shape_of(op.result) and shape_of(sin)[-1:] == (size,)
                if turned is x and fits and _has_kernel(x, cos, sin):
                    swapped = b.concat([b.slice(sin, -1, size // 2, size), b.slice(sin, -1, 0, size // 2)], -1)
                    return _fused(b, x, cos, b(tt.MultiplyOp, swapped, -1.0))
    return None


@dataclass(frozen=True)
class FuseRotary(RulePass):
    """Make one op of a rotary embedding, and of its gradient."""

    name = "tt-fuse-rotary"
    rules = rules
