"""Reductions, running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ttc.semantics.api import models
from ttc.semantics.tensor import (
    F32,
    FLOATS,
    I32,
    NUMBERS,
    ROW_MAJOR,
    U32,
    Config,
    Constant,
    Tensor,
    check,
    check_precise,
    computed,
    order,
    require,
)


def reduce(
    kernel: Callable[..., torch.Tensor],
    dtypes: tuple[Constant, ...],
    x: Tensor,
    dim: Sequence[int],
    *,
    keepdim: bool = False,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    check(x, dtypes)
    check_precise(compute_kernel_config)
    return computed(kernel(x.values, list(dim), keepdim), x.dtype)


def _extreme(sign: int, values: torch.Tensor, dims: Sequence[int], keepdim: bool) -> torch.Tensor:
    """The maximum for a `sign` of 1 and the minimum for -1, in the kernels' `order`."""
    require(keepdim, "only keepdim is modelled")
    for dim in dims:
        values = values.gather(dim, (sign * order(values).long()).argmax(dim, keepdim))
    return values


models("sum")(partial(reduce, torch.sum, NUMBERS))
models("max")(partial(reduce, partial(_extreme, 1), NUMBERS))
models("min")(partial(reduce, partial(_extreme, -1), NUMBERS))
models("mean")(partial(reduce, torch.mean, FLOATS))


@models("var")
def variance(x: Tensor, dim: int, *, correction: bool = True, **settings: Any) -> Tensor:
    return reduce(lambda x, dims, keepdim: x.var(dims, correction, keepdim), FLOATS, x, [dim], **settings)


@models("argmax")
def argmax(x: Tensor, dim: int, *, keepdim: bool = False) -> Tensor:
    check(x, NUMBERS, ROW_MAJOR)
    return computed(x.values.argmax(dim, keepdim), U32, ROW_MAJOR)


def accumulate(kernel: Callable[..., torch.Tensor], x: Tensor, dim: int) -> Tensor:
    check(x, NUMBERS)
    running = kernel(x.values.double(), dim)
    if x.dtype == I32:  # What overflows int32 must not wrap in int64, so that `computed` reports it.
        running = running.clamp(-(2**32), 2**32).long()
    return computed(running, x.dtype)


models("cumsum")(partial(accumulate, torch.cumsum))
models("cumprod")(partial(accumulate, torch.cumprod))


@models("sort")
def sort(x: Tensor, *, descending: bool = False, stable: bool = False) -> tuple[Tensor, Tensor]:
    check(x, (F32,))
    require(stable and not x.data.isnan().any(), "only a stable sort without NaN is modelled")
    values, index = x.values.sort(descending=descending, stable=True)
    return computed(values, F32), computed(index, U32)
