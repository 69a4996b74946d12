"""Random tensors, and tensors made of numbers that are known only at run time.

A creation op whose arguments are all constants needs no lowering: it is marked `once`, and PyTorch runs it.
"""

from __future__ import annotations

from ttc.dialects import aten, tt
from ttc.dialects.tensors import NUMBER_TYPES, dtype_of, is_float
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Unsupported, Value, lowers


@lowers("scalar_tensor")
def scalar_tensor(b: Lowering, value: Number, *_: object) -> Value:
    if b.gives_bool:  # The test for zero is made in the number's own dtype.
        return b(tt.NeOp, b.tensor(value, b.storage(dtype_of(value.value))), 0)
    return b.tensor(value)


@lowers("full")
def full(b: Lowering, size: object, value: Number, *_: object) -> Value:
    return b.expand(scalar_tensor(b, value), b.shape)


@lowers("arange.start_step")
def arange(b: Lowering, start: Number, end: object, step: int, *_: object) -> Value:
    if any(is_float(dtype_of(value)) for value in b.source.operands) or not isinstance(step, int):
        raise Unsupported("a range that is known only at run time must be of integers, with a constant step")
    return b.positions(start, b.shape[0], step)


@lowers("rand")
def rand(b: Lowering, *_: object) -> Value:
    if tt.DType.F32 not in b.target.dtypes:
        raise Unsupported(f"ttnn.rand needs float32, which {b.target.name} lacks")
    seed = b.add(aten.SeedOp.call({}, [NUMBER_TYPES[int]])).result
    uniform = b(tt.RandOp, b.shape, seed=seed)
    if b.dtype == tt.DType.F32:
        return uniform
    return b(tt.MinimumOp, uniform, 1 - 2**-8)  # The largest bfloat16 below one, so that nothing rounds up to one.
