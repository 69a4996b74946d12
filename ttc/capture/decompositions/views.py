"""Views and constructors that look at a tensor's strides, in terms of its elements alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true

from ttc.capture.decompositions.table import OWN, aten, decomposes, made_like, overload, storage_order
from ttc.capture.private import all_decompositions, tree_map_only
from ttc.capture.storage import unpermuted, with_strides

_LONG = 2**14  # In elements. ttnn.gather reads a whole row for each tile of indices, so a longer one is sliced instead.
_MOST_SLICES = 16


@decomposes("full_like")
def full_like(x: Tensor, value: Any, *, dtype: torch.dtype | None = None, **options: Any) -> Any:
    """Use `full`, which has no operand, so that the passes see a constant."""
    if options.get("memory_format") not in (None, torch.preserve_format, torch.contiguous_format):
        return NotImplemented
    return made_like(x, lambda size: aten.full.default(size, value, dtype=dtype or x.dtype, device=x.device))


@decomposes("cat")
def cat(parts: Sequence[Tensor], dim: int = 0) -> Any:
    """Leave out the empty parts, since ttnn has no empty tensors."""
    filled = [part for part in parts if not statically_known_true(part.numel() == 0)]
    if len(filled) in (0, len(parts)):
        return NotImplemented
    dtype = parts[0].dtype
    for part in parts:
        dtype = torch.promote_types(dtype, part.dtype)
    return aten.cat.default([part.to(dtype) for part in filled], dim)


def _window(x: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None) -> slice | Tensor | None:
    """The elements of `x` that a strided view reads, counted in storage order. None if it reads outside `x`."""
    if has_free_unbacked_symbols((x, size, stride)) or not x.permute(storage_order(x)).is_contiguous():
        return None
    start = 0 if offset is None else offset - x.storage_offset()
    steps = [(count, step) for count, step in zip(size, stride, strict=True) if count > 1] or [(1, 1)]
    last = start + sum((count - 1) * step for count, step in steps)
    if start < 0 or last >= x.numel() or 0 in size:
        return None
    _, innermost = steps[-1]
    if innermost > 0 and all(outer == count * step for (_, outer), (count, step) in pairwise(steps)):
        return slice(start, last + 1, innermost)  # They are evenly spaced.
    index = torch.full((), start)
    for count, step in steps:
        index = index[..., None] + torch.arange(count) * step
    return index.flatten()


def assumes_offset(node: Node) -> bool:
    """Whether a node stands for an `as_strided` that counts from the start of its operand's storage."""
    return node.target is aten.alias.default and "as_strided" in str(node.meta.get("original_aten"))


@decomposes("as_strided", "as_strided_copy")
def as_strided(x: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None = None) -> Any:
    if offset is None and len(size) == x.dim():  # Pooling changes only the strides of dimensions of size one.
        pairs = zip(size, stride, x.shape, x.stride(), strict=True)
        if all(statically_known_true((n == m) & ((n == 1) | (new == old))) for n, new, m, old in pairs):
            return x.view(size)
    if (window := _window(x, size, stride, offset)) is None:
        return NotImplemented
    marked = x if offset is None else aten.alias.default(x)  # `assumes_offset` looks for this alias.
    flat = marked.permute(storage_order(x)).reshape(-1)
    chosen = flat[window] if isinstance(window, slice) else flat.index_select(0, window)
    return chosen.reshape(size)


@decomposes("as_strided_scatter")
def as_strided_scatter(
    x: Tensor, values: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None = None
) -> Any:
    if (window := _window(x, size, stride, offset)) is None or x.storage_offset():
        return NotImplemented
    order = storage_order(x)
    stored = x.permute(order)
    values = values.to(x.dtype).reshape(-1)
    if isinstance(window, slice):
        flat = stored.reshape(-1).slice_scatter(values, 0, window.start, window.stop, window.step)
    else:
        flat = stored.reshape(-1).index_put((window,), values)
    return unpermuted(flat.reshape(stored.shape), order)


def _diagonal(x: Tensor, offset: int, dim1: int, dim2: int) -> tuple[Tensor, slice]:
    """`x` with `dim1` and `dim2` last, and where the diagonal lies once they are flattened."""
    rows, columns = x.shape[dim1], x.shape[dim2]
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = offset if offset >= 0 else -offset * columns
    step = columns + 1
    return x.movedim((dim1, dim2), (-2, -1)), slice(start, start + max((count - 1) * step + 1, 0), step)


@decomposes("diagonal", "diagonal_copy")
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A large matrix gives one element of each row, since flattened it would be mostly padding."""
    moved, window = _diagonal(x, offset, dim1, dim2)
    if not statically_known_true(window.stop - window.start > _LONG):
        return moved.flatten(-2)[..., window]
    count = (window.stop - window.start - 1) // window.step + 1
    rows = moved.narrow(-2, max(-offset, 0), count)
    columns = torch.arange(max(offset, 0), max(offset, 0) + count)[:, None]
    return rows.gather(-1, columns.expand(*rows.shape[:-1], 1)).squeeze(-1)


@decomposes("diagonal_scatter")
def diagonal_scatter(x: Tensor, values: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    moved, window = _diagonal(x, offset, dim1, dim2)
    flat = moved.flatten(-2).slice_scatter(values.to(x.dtype), -1, window.start, window.stop, window.step)
    return flat.reshape(moved.shape).movedim((-2, -1), (dim1, dim2))


def in_blocks(x: Tensor, count: int, step: int) -> Tensor:
    """The last dimension as `count` rows of one step each, cut short or filled up with zeros."""
    length = count * step
    whole = torch.constant_pad_nd(x, (0, length - x.shape[-1])) if length > x.shape[-1] else x[..., :length]
    return whole.reshape(*x.shape[:-1], count, step)


def frames_of_blocks(blocks: Tensor, count: int, size: int, start: int = 0) -> Tensor:
    """`count` windows, one from column `start` of each row on. A window is some consecutive rows."""
    step = blocks.shape[-1]
    rows = range(-(-(start + size) // step))
    return torch.cat([blocks[..., i : i + count, max(start - i * step, 0) : start + size - i * step] for i in rows], -1)


@decomposes("reflection_pad1d")
def reflection_pad(x: Tensor, padding: Sequence[int]) -> Any:
    """Mirror only the ends of a long signal."""
    before, after = padding
    if min(padding) < 0 or not statically_known_true(x.shape[-1] > _LONG):
        return all_decompositions[aten.reflection_pad1d.default](x, padding)
    return torch.cat([x[..., 1 : before + 1].flip(-1), x, x[..., -after - 1 : -1].flip(-1)], -1)


@decomposes("unfold", "unfold_copy")
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if x.dim() == 0:
        return x.reshape(1)[:size]
    dim %= x.dim()
    count = (x.shape[dim] - size) // step + 1
    if size != step and statically_known_true(x.shape[dim] > _LONG) and 0 < size <= _MOST_SLICES * step:
        blocks = in_blocks(x.movedim(dim, -1), count + (size - 1) // step, step)
        return frames_of_blocks(blocks, count, size).movedim(-2, dim)
    index = (torch.arange(count)[:, None] * step + torch.arange(size)).flatten()
    taken = x.narrow(dim, 0, count * size) if size == step else x.index_select(dim, index)
    return torch.unflatten(taken, dim, (count, size)).movedim(dim + 1, -1)


def _copy_of_view(view: Any, *args: Any, **kwargs: Any) -> Any:
    return tree_map_only(Tensor, partial(torch.clone, memory_format=torch.contiguous_format), view(*args, **kwargs))


for _name in ("permute_copy", "select_copy.int", "slice_copy.Tensor", "split_copy.Tensor", "unbind_copy.int"):
    decomposes(_name)(partial(_copy_of_view, overload(_name.replace("_copy", ""))))


@decomposes("roll")
def roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    """Swap two slices, which costs less than the `index_select` of PyTorch's own rule."""
    if not dims:
        return roll(x.reshape(-1), shifts, [0]).reshape(x.shape)
    if not x.numel():
        return x.clone()
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        front, back = x.split([size - shift % size, shift % size], dim)
        x = torch.cat([back, front], dim)
    return x.clone()


# PyTorch's rules use this op to give a result its operand's strides.
OWN[torch.ops.prims.copy_strided.default] = with_strides
