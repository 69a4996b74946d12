"""Views, slices, concatenation and padding."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of, shape_of, with_size
from ttc.passes.aten_to_tt.indexing import index, index_select
from ttc.passes.aten_to_tt.lowering import Lowering, Number, Value, lowers
from ttc.passes.aten_to_tt.transfers import comes_from_device


@lowers("reshape", "view", "view_copy", "squeeze.dims", "unsqueeze", "alias", "clone")
def same_elements(b: Lowering, x: Value, *_: object) -> Value:
    """Conversion reshapes every result to its aten type, which is all that these ops do."""
    return x


@lowers("permute")
def permute(b: Lowering, x: Value, dims: Sequence[int]) -> Value:
    return b.permute(x, [dim % len(dims) for dim in dims])


@lowers("expand", "repeat")
def expand(b: Lowering, x: Value, *_: object) -> Value:
    return b.expand(x, b.shape)


def _narrow(b: Lowering, x: Value, dim: int, start: Number, length: int) -> Value:
    """A slice whose start is known only at run time. A start that the device holds becomes an index there."""
    dim %= rank_of(x)
    if not comes_from_device(start.value):
        return b(tt.NarrowOp, x, dim - rank_of(x), start.value, length)
    whole_dims = [None] * dim
    return index(b, x, [*whole_dims, b.positions(start, length)])


@lowers("slice.Tensor")
def slice_(b: Lowering, x: Value, dim: int, start: int | Number | None, end: int | None, step: int) -> Value:
    if isinstance(start, Number):
        length = (b.shape[dim] - 1) * step + 1
        return b.slice(_narrow(b, x, dim, start, length), dim, 0, length, step)
    return b.slice(x, dim, *slice(start, end, step).indices(shape_of(x)[dim]))


@lowers("select.int")
def select(b: Lowering, x: Value, dim: int, position: int | Number) -> Value:
    if isinstance(position, Number):
        return _narrow(b, x, dim, position, 1)
    position %= shape_of(x)[dim]
    return b.slice(x, dim, position, position + 1)


@lowers("flip")
def flip(b: Lowering, x: Value, dims: Sequence[int]) -> Value:
    if rank_of(x) == 0:
        return x
    for dim in dims:
        x = index_select(b, x, dim, b.arange(shape_of(x)[dim] - 1, -1, -1))
    return x


@lowers("split_with_sizes")
def split(b: Lowering, x: Value, sizes: Sequence[int], dim: int) -> list[Value | None]:
    bounds = pairwise(accumulate(sizes, initial=0))
    return [b.slice(x, dim, start, end) if end > start else None for start, end in bounds]


@lowers("cat")
def cat(b: Lowering, parts: Sequence[Value], dim: int) -> Value:
    return b.concat([b.promote(part) for part in parts], dim)


@lowers("constant_pad_nd")
def pad(b: Lowering, x: Value, amounts: Sequence[int], value: float) -> Value:
    """`amounts` has a pair for each dimension, from the last one backwards. A negative amount cuts elements off."""
    fill = b.promote(bool(value) if b.gives_bool else value)
    padding: list[tuple[int, int]] = []
    for dim, before, after in zip(range(-1, -1 - rank_of(x), -1), amounts[::2], amounts[1::2], strict=False):
        start, end = max(-before, 0), shape_of(x)[dim] + min(after, 0)
        if start >= end:
            return b.full(b.shape, fill, b.dtype)
        x = b.slice(x, dim, start, end)
        padding.insert(0, (max(before, 0), max(after, 0)))
    if value == 0 and len(padding) <= 3:
        return b(tt.PadOp, x, padding)
    # ttnn.pad rounds any other float32 value (tt-metal#57354), and pads at most three dimensions.
    for dim, (before, after) in enumerate(padding, start=-len(padding)):
        parts = [x]
        if before:
            parts.insert(0, b.full(with_size(shape_of(x), dim, before), fill, b.dtype))
        if after:
            parts.append(b.full(with_size(shape_of(x), dim, after), fill, b.dtype))
        x = b.concat(parts, dim)
    return x
