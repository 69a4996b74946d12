"""canonicalize: drop, merge and simplify the ops that only move or convert."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, is_float, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()

_CONVERSIONS = (tt.ReshapeOp, tt.TypecastOp, tt.ToLayoutOp, tt.ToMemoryOp)

# The dtypes whose values each device dtype holds exactly.
_HOLDS = {
    "bf16": ("bf16", "i1"),
    "f32": ("f32", "bf16", "f16", "i1"),
    "i32": ("i32", "i64", "i16", "i8", "ui8", "i1"),  # An upload refuses an int64 that does not fit.
    "ui32": (),
}


@rules.on(*_CONVERSIONS, tt.SliceOp, tt.RepeatOp, tt.ConcatOp, tt.PadOp)
def drop_identity(b: Builder, op: tt.TtOp) -> SSAValue | None:
    return op.operands[0] if op.operands[0].type == op.result.type else None


@rules.on(tt.ReshapeOp, tt.ToLayoutOp, tt.ToMemoryOp)
def skip_earlier_twin(b: Builder, op: tt.ReshapeOp) -> SSAValue | None:
    earlier = producer(op.input, type(op))
    return None if earlier is None else b.copy(op, input=earlier.input).result


@rules.on(tt.TypecastOp)
def skip_exact_cast(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    earlier = producer(op.input, tt.TypecastOp)
    if earlier is None or dtype_of(earlier.input) not in _HOLDS[earlier.dtype]:
        return None
    return b.copy(op, input=earlier.input).result


@rules.on(tt.PermuteOp)
def merge_permutes(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    earlier = producer(op.input, tt.PermuteOp)
    return None if earlier is None else b.permute(earlier.input, [earlier.dims[dim] for dim in op.dims])


@rules.on(tt.PermuteOp)
def permute_of_ones_is_reshape(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    moved = [dim for dim in op.dims if shape_of(op.input)[dim] > 1]
    return b.reshape(op.input, shape_of(op.result)) if moved == sorted(moved) else None


@rules.on(*_CONVERSIONS)
def convert_while_uploading(b: Builder, op: tt.ReshapeOp) -> SSAValue | None:
    """An input with several users is uploaded once, and converted on the device."""
    upload = producer(op.input, tt.FromTorchOp)
    if upload is None or not (op.input.has_one_use() or is_constant(op.input)):
        return None
    source, wanted = dtype_of(upload.input), dtype_of(op.result)
    if wanted != upload.dtype and (source not in _HOLDS[upload.dtype] or (is_float(source) and not is_float(wanted))):
        return None
    shape, dtype, layout, memory, split = tt.spec_of(op.result)
    return (
        None if split and not shape else b.copy(upload, shape=shape, dtype=dtype, layout=layout, memory=memory).result
    )


@rules.on(tt.PoolOp, tt.Conv2dOp)
def skip_needless_layout(b: Builder, op: tt.TtOp) -> SSAValue | None:
    (needs, image), *_ = op.tensors()
    earlier = producer(image, tt.ToLayoutOp)
    if earlier is None or needs.layout or any(map(tt.is_prepared, op.operands)):
        return None
    return b.copy(op, **{needs.name: earlier.input}).result


@rules.on(tt.AttentionOp)
def fill_before_splitting(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    """One fill of the padding serves both the keys and the values."""
    fills = [fill for value in (op.key, op.value) if (fill := producer(value, tt.FillPaddingOp))]
    split = producer(op.query, tt.SplitHeadsOp)
    if split is None or split.parent is not op.parent or [fill.input for fill in fills] != list(split.results[1:]):
        return None
    if not all(value.has_one_use() for value in (*split.results, op.key, op.value)) or fills[0].value != fills[1].value:
        return None
    query, key, value = b.copy(split, input=b(tt.FillPaddingOp, split.input, fills[0].value)).results
    return b.copy(op, query=query, key=key, value=value).result


@rules.on(tt.ToTorchOp)
def convert_while_downloading(b: Builder, op: tt.ToTorchOp) -> SSAValue | None:
    earlier: Any = producer(op.input, tt.ReshapeOp) or producer(op.input, tt.ToLayoutOp)
    if op.dtype == "i1":  # Every dtype holds zeros and ones.
        earlier = earlier or producer(op.input, tt.TypecastOp)
    if earlier is None or (op.parts and not shape_of(earlier.input)):
        return None
    return b.copy(op, input=earlier.input).result


@dataclass(frozen=True)
class Canonicalize(RulePass):
    """Drop and merge reshapes, permutes and conversions, and fold them into uploads and downloads."""

    name = "canonicalize"
    rules = rules
