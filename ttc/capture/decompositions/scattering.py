"""Ops that combine several elements into one place, in terms of `scatter` and `scatter_add`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ttc.capture.decompositions.table import aten, decomposes, positions
from ttc.capture.private import assert_async

_BAG_REDUCTIONS = ("sum", "mean", "amax")
_LONG, _ROW = 2**14, 2**10  # In elements.


@decomposes("scatter_reduce.two")
def scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, *, include_self: bool = True) -> Any:
    if not index.numel():
        return x.clone()
    if source.dim() == index.dim() > 0:
        source = source[tuple(map(slice, index.shape))]
    if how in ("amax", "amin"):  # Sort the best last, since the later of two writes to one place stays.
        key = torch.where(source.isnan(), -torch.inf, source) if how == "amin" and x.is_floating_point() else source
        order = key.argsort(dim, descending=how == "amin")
        best = x.scatter(dim, index.gather(dim, order), source.gather(dim, order))
        if not include_self:
            return best
        return best.maximum(x) if how == "amax" else best.minimum(x)
    identity = 1 if how == "prod" else 0
    start = x if include_self else x.scatter(dim, index, identity)
    if how == "prod":
        return aten.scatter.reduce(start, dim, index, source, reduce="multiply")
    total = start.scatter_add(dim, index, source)
    if how == "sum":
        return total
    counts = torch.full(x.shape, int(include_self)).scatter_add(dim, index, torch.ones_like(index, dtype=torch.int64))
    return total.div(counts.clamp(min=1), rounding_mode=None if x.is_floating_point() else "floor").to(x.dtype)


@decomposes("index_reduce")
def index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, *, include_self: bool = True) -> Any:
    spread = index.reshape(positions(source, dim).shape if source.dim() else ()).expand(source.shape)
    return scatter_reduce(x, dim, spread.long(), source, how, include_self=include_self)


@decomposes("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).reshape(x.shape)


def _ranks(mask: Tensor) -> Tensor:
    """For each element that is set, how many are set before it."""
    return (mask.reshape(-1).cumsum(0) - 1).clamp(min=0)


def _dealt_out(source: Tensor, mask: Tensor) -> Tensor:
    """The elements of `source`, in order, at the places that `mask` sets. Any of them may stand at the others.

    A large mask goes by rows, each of which reads a run of `source`. So no tensor is one long row of mostly padding.
    """
    if not any(statically_known_true(x.numel() > _LONG) for x in (source, mask)):
        return source.reshape(-1).index_select(0, _ranks(mask)).reshape(mask.shape)
    available, width = source.numel(), _row_length(source.numel(), mask.numel())
    flags, rows = (_in_rows(x, width) for x in (mask, source))
    counts = flags.sum(1, keepdim=True)
    end = counts.cumsum(0)
    start = (end - counts).clamp(max=available - 1)
    last_row = torch.where(end > available, rows.shape[0], (end - 1).clamp(min=0) // width)  # Or else out of range.
    runs = torch.cat([rows.index_select(0, row.reshape(-1)) for row in (start // width, last_row)], 1)
    chosen = runs.gather(1, (start % width + flags.cumsum(1) - 1).clamp(min=0))
    return chosen.reshape(-1)[: mask.numel()].reshape(mask.shape)


def _row_length(*counts: int) -> int:
    """One that divides all the counts if it can, so that nothing needs padding."""
    common = math.gcd(*map(int, counts))
    return next((length for length in range(_ROW, _ROW // 32 - 1, -1) if common % length == 0), _ROW)


def _in_rows(x: Tensor, width: int) -> Tensor:
    spare = -x.numel() % width
    return (torch.constant_pad_nd(x.reshape(-1), (0, spare)) if spare else x).reshape(-1, width)


@decomposes("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Any:
    """A mask that is broadcast over the last dimensions takes whole rows of `source`."""
    if not source.numel():
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    dims = mask.dim()
    while dims and mask.stride(dims - 1) == 0:
        dims -= 1
    row = math.prod(x.shape[dims:])
    if dims == mask.dim() or not row or source.numel() % row:
        return torch.where(mask, _dealt_out(source, mask), x)
    chosen = mask[(slice(None),) * dims + (0,) * (mask.dim() - dims)]
    return torch.where(mask, source.reshape(-1, row).index_select(0, _ranks(chosen)).reshape(x.shape), x)


@decomposes("index_put")
def put_by_mask(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False) -> Any:
    """`x[mask] = values`, without a tensor whose size depends on how much the mask selects."""
    mask, *others = indices
    if others or mask is None or mask.dtype != torch.bool or values.numel() <= 1:
        return NotImplemented
    row = x.shape[mask.dim() :]
    rows_dim = values.dim() - len(row) - 1  # Where `values` has one row for each selected place, unless it broadcasts.
    if rows_dim >= 0 and values.shape[rows_dim] > 1:
        assert_async(mask.sum() == values.shape[rows_dim], "the mask must select a place for each value")
        values = values.reshape(values.shape[rows_dim:]).expand(-1, *row)
        values = values.index_select(0, _ranks(mask)).reshape(x.shape) if row else _dealt_out(values, mask)
    mask = mask.reshape(mask.shape + (1,) * len(row))
    return torch.where(mask, x + values if accumulate else values, x).reshape(x.shape)


@decomposes("_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    index: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, ...]:
    """Padding goes to a spare bag, which is dropped. The three results for the backward pass are left empty."""
    count = offsets.shape[0] - 1 if include_last_offset else offsets.shape[0]
    index = index.long()
    bags = torch.searchsorted(offsets.long(), torch.arange(index.shape[0]), right=True) - 1
    bags = torch.where(index == padding_idx, count, bags) if padding_idx >= 0 else bags
    rows = table.index_select(0, index)
    if weights is not None:
        rows = rows * weights[:, None]
    empty = table.new_zeros(count + 1, table.shape[1])
    reduced = index_reduce(empty, 0, bags, rows, _BAG_REDUCTIONS[mode], include_self=mode == 0)
    return reduced[:count], *(offsets.new_zeros(0) for _ in range(3))
