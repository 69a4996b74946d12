"""Changes which ops the tracer takes apart before autograd, and before any table of decompositions, sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch._decomp.decompositions import upsample_compute_output_size

from ttc.capture.decompositions import decompositions
from ttc.capture.decompositions.scattering import embedding_bag
from ttc.capture.decompositions.table import overload
from ttc.capture.storage import named_arguments
from ttc.passes.aten_to_tt.resizing import INTERPOLATING, NEAREST

_AUTOGRAD, _COMPOSITE = torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd

# Their own gradients are fused CPU ops, so autograd differentiates their parts instead.
_DECOMPOSED_EARLY = ("mkldnn_rnn_layer", "grid_sampler_2d", "grid_sampler_3d")


def _by_size_or_factors(op: Any, x: torch.Tensor, size: Sequence[int] | None, *arguments: Any) -> Any:
    *settings, factors = arguments
    return op(x, upsample_compute_output_size(x.shape, size, factors), *settings, *(factors or ()))


def _embedding_bag(*args: Any) -> Any:
    """The parts would have neither a sparse gradient nor one that is scaled by frequency."""
    given = named_arguments(op := overload("_embedding_bag"), args, {})
    if torch.is_grad_enabled() and (given.get("scale_grad_by_freq") or given.get("sparse")):
        return op._op_dk(torch._C.DispatchKey.AutogradCPU, *args)
    return embedding_bag(*args)


@contextmanager
def _replaced(op: Any, kernels: dict[Any, Callable[..., Any]]) -> Iterator[None]:
    def install(table: dict[Any, Any]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update(table)
        op._dispatch_cache.clear()

    saved = dict(op.py_kernels)
    install({key: kernel for key, kernel in saved.items() if key not in (_AUTOGRAD, _COMPOSITE)} | kernels)
    try:
        yield
    finally:
        install(saved)


@contextmanager
def early_kernels() -> Iterator[None]:
    """A resize stays whole, where PyTorch would make indexing of it."""
    with ExitStack() as stack:
        for name in (*NEAREST, *INTERPOLATING):
            sized = dict.fromkeys((_AUTOGRAD, _COMPOSITE), partial(_by_size_or_factors, overload(name)))
            stack.enter_context(_replaced(overload(name), {}))
            stack.enter_context(_replaced(overload(f"{name}.vec"), dict(sized)))
        for op in map(overload, _DECOMPOSED_EARLY):
            stack.enter_context(_replaced(op, {_AUTOGRAD: decompositions()[op]}))
        stack.enter_context(_replaced(overload("_embedding_bag"), {_AUTOGRAD: _embedding_bag}))
        yield
