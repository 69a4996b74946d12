"""The emulated device's `ttnn`: the real one validates and allocates each call, and the CPU computes it."""

from __future__ import annotations

from functools import partial
from operator import attrgetter
from typing import Any

import torch

from ttc.semantics import Config, Constant, Tensor, compute, make_ttnn
from ttc.semantics.window import Prepared

# These give [1, 1, N * H * W, C], or [N, H, W, C] when ttnn chooses to work in slices.
_SHAPE_IS_TTNNS_CHOICE = ("max_pool2d", "avg_pool2d")
_DOWNLOADS = ("to_torch", "from_device")
_READS = 4096  # The mock never empties its queue of reads, and hangs at the 8,193rd. Each shard is one.


class _Reads:
    """Downloads are real while the mock has room for them. After that, a host tensor of the same kind stands in."""

    def __init__(self, ttnn: Any) -> None:
        self._ttnn, self._left = ttnn, _READS

    def __call__(self, path: str, tensor: Any, **options: Any) -> Any:
        if self._ttnn.is_tensor_storage_on_device(tensor):
            grid = tensor.device().compute_with_storage_grid_size()
            shards = grid.x * grid.y if tensor.is_sharded() else 1
            self._left -= shards * tensor.device().get_num_devices()
            if self._left < 0:
                tensor = self._ttnn.allocate_tensor_on_host(tensor.spec, tensor.device())
        return getattr(self._ttnn, path)(tensor, **options)


def _to_real(ttnn: Any, value: Any) -> Any:
    """Translate an argument of the CPU semantics to the real ttnn's form of it."""
    match value:
        case Tensor():
            return value.real
        case Constant():
            return attrgetter(value.path)(ttnn)
        case Config():
            return getattr(ttnn, value.path)(*_to_real(ttnn, value.args), **_to_real(ttnn, value.fields))
        case dict():
            return {key: _to_real(ttnn, item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_to_real(ttnn, item) for item in value)
    return value


def _pair_up(ttnn: Any, path: str, model: Tensor, real: Any) -> None:
    """Attach the real ttnn's result to the CPU's, and check that they agree in shape, dtype, layout and place."""
    model.real = real
    if isinstance(model, Prepared):
        return
    if path in _SHAPE_IS_TTNNS_CHOICE and real.logical_volume() == model.data.numel():
        model.data, *others = (data.reshape(tuple(real.shape)) for data in (model.data, *model.others))
        model.others = tuple(others)
    expected = (model.shape, *_to_real(ttnn, (model.dtype, model.layout)), model.on_device)
    found = (tuple(real.shape), real.dtype, real.layout, ttnn.is_tensor_storage_on_device(real))
    if found != expected:
        raise RuntimeError(f"ttnn.{path} gives {found}, but its CPU semantics give {expected}")


def _call(ttnn: Any, reads: _Reads, path: str, /, *args: Any, **kwargs: Any) -> Any:
    """Run one ttnn function on the mock and on the CPU, and give the CPU's result."""
    on_mock = partial(reads, path) if path in _DOWNLOADS else attrgetter(path)(ttnn)
    real = on_mock(*_to_real(ttnn, args), **_to_real(ttnn, kwargs))
    result = compute(path, *args, **kwargs)
    if isinstance(result, torch.Tensor):
        if (result.shape, result.dtype) != (real.shape, real.dtype):
            raise RuntimeError(f"ttnn.{path} gives {real.dtype} {list(real.shape)}, which ttc does not expect")
    elif isinstance(result, tuple):
        for model, real_part in zip(result, real, strict=True):
            if model is not None:
                _pair_up(ttnn, path, model, real_part)
    elif result is not None:
        _pair_up(ttnn, path, result, real)
    return result


def emulate(ttnn: Any) -> Any:
    """Make a stand-in for the module `ttnn`, whose functions call both the real ttnn and the CPU semantics."""
    return make_ttnn(partial(_call, ttnn, _Reads(ttnn)))
