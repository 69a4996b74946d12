"""Keeps PyTorch from turning a resize into indexing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch._decomp.decompositions import upsample_compute_output_size

from ttc.passes.aten_to_tt.resizing import INTERPOLATING, NEAREST

_EARLY_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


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
    """Its tracer does so before it looks at any table of decompositions."""
    with ExitStack() as stack:
        for packet in (getattr(torch.ops.aten, name) for name in (*NEAREST, *INTERPOLATING)):
            stack.enter_context(_early_kernel(packet.default, None))
            stack.enter_context(_early_kernel(packet.vec, partial(_by_size_or_factors, packet.default)))
        yield
