"""Keeps resizing whole, takes sampling apart, and gives a convolution all its gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._decomp.decompositions import upsample_compute_output_size

from ttc.passes.aten_to_tt.resizing import INTERPOLATING, NEAREST

aten = torch.ops.aten

_EARLY_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


def _convolution_backward(gradient: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, _: Any, *rest: Any) -> Any:
    """An op in the IR has all its results. The lowering computes only those that are used."""
    *settings, wanted = rest
    if all(wanted):
        return NotImplemented
    results = aten.convolution_backward.default(gradient, x, weight, [gradient.shape[1]], *settings, [True] * 3)
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.convolution_backward.default: _convolution_backward,
    **get_decompositions([aten.grid_sampler_2d.default]),
}


def _by_size_or_factors(op: Any, x: torch.Tensor, size: Sequence[int] | None, *arguments: Any) -> Any:
    *settings, factors = arguments
    size = upsample_compute_output_size(x.shape, size, factors)
    return op(x, size, *settings, *(factors or ()))


@contextmanager
def _early_kernel(op: Any, kernel: Callable[..., Any] | None) -> Iterator[None]:
    saved = dict(op.py_kernels)
    for key in _EARLY_KEYS:
        op.py_kernels.pop(key, None)
    op.py_kernels.update(dict.fromkeys(_EARLY_KEYS if kernel else (), kernel))
    op._dispatch_cache.clear()
    try:
        yield
    finally:
        op.py_kernels.clear()
        op.py_kernels.update(saved)
        op._dispatch_cache.clear()


@contextmanager
def keep_resizing_whole() -> Iterator[None]:
    """PyTorch's tracer turns these ops into indexing before it looks at any table of decompositions."""
    with ExitStack() as stack:
        for packet in (getattr(aten, name) for name in (*NEAREST, *INTERPOLATING)):
            stack.enter_context(_early_kernel(packet.default, None))
            stack.enter_context(_early_kernel(packet.vec, partial(_by_size_or_factors, packet.default)))
        yield
