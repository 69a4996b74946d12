"""Random tensors, and those made of numbers that are known only at run time. Of constants, PyTorch makes them once."""

from __future__ import annotations

from ttc.dialects import aten, tt
from ttc.dialects.tensors import NUMBER_TYPES, dtype_of, is_float
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Unsupported, Value, lowers


@lowers("scalar_tensor")
def scalar_tensor(b: Lowering, value: Number, *_: object) -> Value:
    return b(tt.NeOp, b.tensor(value, b.storage(dtype_of(value.value))), 0) if b.gives_bool else b.tensor(value)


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
    uniform = b(tt.RandOp, b.shape, seed=b.add(aten.SeedOp.call({}, [NUMBER_TYPES[int]])).result)
    return uniform if b.dtype == tt.DType.F32 else b(tt.MinimumOp, uniform, 1 - 2**-8)  # It must not round to one.
