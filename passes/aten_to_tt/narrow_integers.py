"""uint8, int8 and int16, which the device holds as int32. Each value stays in its own dtype's range."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.literal import leaves
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_number
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value

NARROW_RANGES = {"ui8": range(2**8), "i8": range(-(2**7), 2**7), "i16": range(-(2**15), 2**15)}

# The result of these lies in any range that their operands lie in. A cast wraps around by itself.
_STAY_IN_RANGE = {
    *("reshape", "view", "view_copy", "squeeze", "unsqueeze", "alias", "clone", "permute", "expand", "repeat", "flip"),
    *("slice", "select", "split_with_sizes", "cat", "constant_pad_nd", "slice_scatter", "select_scatter", "copy"),
    *("gather", "index", "index_select", "embedding", "masked_scatter", "where", "sort", "topk", "_to_copy"),
    *("max", "min", "amax", "amin", "maximum", "minimum", "clamp", "hardtanh", "relu", "sign", "any"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_right_shift", "__rshift__", "remainder", "fmod"),
    *("ceil", "floor", "trunc", "round", "max_pool2d", "max_pool2d_with_indices", "max_pool3d_with_indices"),
    *(f"{name}{rank}d" for name in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)),
}
# The low bits of their result depend only on the low bits of their operands.
_MODULAR = {"add", "sub", "mul"}
# These give the right result in int32, once it is wrapped around.
_WRAP_AROUND = {
    *_MODULAR,
    *("neg", "abs", "div", "bitwise_not", "bitwise_left_shift", "__lshift__", "sum", "cumsum", "mm", "bmm", "matmul"),
    *("index_put", "scatter", "scatter_add"),
}
# The parameter that each of these writes into its result. It may have another dtype.
_WRITTEN = {"copy": "src", "slice_scatter": "src", "select_scatter": "src"}


def _name(op: aten.AtenOp) -> str:
    return op.overload.partition(".")[0]


def wrapped(b: Lowering, x: Value, dtype: str) -> Value:
    """The low bits of each element, read as `dtype`."""
    bounds, x = NARROW_RANGES[dtype], b.cast(x, tt.DType.I32)
    low_bits = b.full((), len(bounds) - 1, tt.DType.I32)
    if not bounds.start:
        return b(tt.BitwiseAndOp, x, low_bits)
    return b(tt.AddOp, b(tt.BitwiseAndOp, b(tt.SubtractOp, x, bounds.start), low_bits), bounds.start)


def fits(given: str, dtype: str) -> bool:
    """Whether the narrow `dtype` holds every value of the dtype `given`."""
    return given in ("i1", dtype) or (dtype == "i16" and given in NARROW_RANGES)


def check_narrow_integers(op: aten.AtenOp) -> None:
    indices = op.argument("indices") if _name(op) in ("index", "index_put") else ()
    if any(index is not None and dtype_of(index) == "ui8" for index in indices):
        raise Unsupported("PyTorch takes a uint8 index for a mask; cast it to bool or to int64")
    dtype = next((dtype_of(x) for x in op.results if dtype_of(x) in NARROW_RANGES), None)
    if dtype is None:
        return
    if _name(op) not in _STAY_IN_RANGE and _name(op) not in _WRAP_AROUND:
        raise Unsupported(f"the device does not compute this in {TORCH_DTYPES[dtype]}")
    if "pointwise" in op.tags and _name(op) not in _MODULAR:
        for leaf in leaves(list(op.arguments.values())):
            is_unknown = isinstance(leaf, SSAValue) and is_number(leaf)
            if is_unknown or (isinstance(leaf, int | float) and leaf not in NARROW_RANGES[dtype]):
                raise Unsupported(f"its number must be a constant that fits {TORCH_DTYPES[dtype]}")


def narrowed_operand(b: Lowering, given: Any, held: Any) -> Any:
    """An argument as PyTorch reads it: an op that is elementwise or writes it first casts it to the result's dtype."""
    op = b.source
    dtype = dtype_of(op.results[0])
    is_written = _name(op) in _WRITTEN and given is op.arguments.get(_WRITTEN[_name(op)])
    if dtype not in NARROW_RANGES or not ("pointwise" in op.tags or is_written):
        return held
    bounds = NARROW_RANGES[dtype]
    if type(held) is int:
        return bounds[(held - bounds.start) % len(bounds)]
    return wrapped(b, held, dtype) if isinstance(held, SSAValue) and not fits(dtype_of(given), dtype) else held


def narrowed_result(b: Lowering, value: Value, dtype: str) -> Value:
    op = b.source
    only_writes = op.overload == "scatter.src" or (op.overload == "index_put" and not op.argument("accumulate"))
    is_needed = dtype in NARROW_RANGES and _name(op) in _WRAP_AROUND and not only_writes
    return wrapped(b, value, dtype) if is_needed else value
