"""Transfers, casts and layouts."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ttc.semantics.api import models
from ttc.semantics.mesh import shares
from ttc.semantics.tensor import (
    BF8,
    BF16,
    BLOCK_BITS,
    F32,
    FLOATS,
    I32,
    NUMBERS,
    POISON,
    ROW_MAJOR,
    TORCH_DTYPES,
    U16,
    U32,
    Config,
    Constant,
    Tensor,
    block_float,
    check,
    computed,
    defined,
    require,
    unpacked,
    with_undefined,
)
from ttc.semantics.window import Prepared

ALL_DTYPES = tuple(TORCH_DTYPES)
_UNSIGNED = {U16: 2**16, U32: 2**32}
_DEFAULT_DTYPES = {torch.bfloat16: BF16, torch.float16: BF16, torch.float32: F32, torch.int32: I32, torch.int64: U32}


def _converted(data: torch.Tensor, dtype: Constant) -> torch.Tensor:
    if dtype in BLOCK_BITS:
        return block_float(data, dtype)
    return data.long() % _UNSIGNED[dtype] if dtype in _UNSIGNED else data.to(TORCH_DTYPES[dtype])


@models("from_torch")
def from_torch(
    tensor: torch.Tensor,
    dtype: Constant | None = None,
    *,
    layout: Constant = ROW_MAJOR,
    device: object = None,
    mesh_mapper: Config | None = None,
) -> Tensor:
    dtype = dtype or _DEFAULT_DTYPES[tensor.dtype]
    parts: Sequence[torch.Tensor] = [tensor]
    if mesh_mapper:
        mesh, dim = mesh_mapper.args
        parts = tensor.chunk(mesh.get_num_devices(), dim)
    data, *others = (_converted(part.detach(), dtype).clone(memory_format=torch.contiguous_format) for part in parts)
    return Tensor(data, dtype, layout, device is not None, chips=len(parts), others=tuple(others))


@models("to_torch", sees_mesh=True)
def to_torch(x: Tensor, *, mesh_composer: Config | None = None) -> torch.Tensor:
    if mesh_composer:
        _mesh, dim = mesh_composer.args
        return torch.cat([to_torch(share) for share in shares(x)], dim)
    require(x.chips == 1, "a tensor on a mesh needs a mesh_composer")
    data = x.values if x.may_hold_undefined else x.data
    dtype = torch.uint32 if x.dtype == U32 else TORCH_DTYPES[x.dtype]
    return data.to(dtype, copy=True, memory_format=torch.contiguous_format)


@models("empty")
def empty(shape: Sequence[int], *, dtype: Constant, layout: Constant, device: object) -> Tensor:
    garbage = POISON if dtype in FLOATS else -1
    return Tensor(torch.full(list(shape), garbage, dtype=TORCH_DTYPES[dtype]), dtype, layout)


@models("rand")
def rand(
    shape: Sequence[int], *, seed: int, dtype: Constant, device: object, low: float = 0, high: float = 1
) -> Tensor:
    """The distribution is the chip's, but the numbers are not."""
    require(seed > 0, "only seeded numbers are modelled")
    uniform = torch.rand(list(shape), dtype=torch.float32, generator=torch.Generator().manual_seed(seed))
    return computed(low + (high - low) * uniform, dtype)


@models("clone")
def clone(x: Tensor) -> Tensor:
    require(x.on_device, "the tensor must be on the device")
    return x.moved(x.data)


@models("from_device")
def from_device(x: Tensor) -> Tensor:
    return Tensor(x.data, x.dtype, x.layout, on_device=False)


@models("to_device")
def to_device(x: Tensor, device: object) -> Tensor:
    return Tensor(x.data, x.dtype, x.layout)


@models("to_memory_config")
def to_memory_config(x: Tensor, memory_config: Constant) -> Tensor:
    check(x, ALL_DTYPES, None)
    return x.moved(x.data)


@models("to_layout")
def to_layout(x: Tensor, layout: Constant) -> Tensor:
    if layout == x.layout:
        return x.moved(x.data, view=True)
    return Tensor(unpacked(x), x.dtype, layout, x.on_device)


@models("typecast")
def typecast(x: Tensor, dtype: Constant) -> Tensor:
    """Floats round to the nearest even, and are cut towards zero to make integers."""
    check(x, ALL_DTYPES, None)
    if isinstance(x, Prepared) and dtype == BF8:
        return x.compressed()
    if x.may_hold_undefined and dtype in NUMBERS:
        x, places = defined(x)
        return with_undefined(typecast(x, dtype), places)
    if dtype == I32 and x.dtype in FLOATS:
        finite = x.values.isfinite()
        return with_undefined(computed(x.values.where(finite, 0), I32, x.layout), ~finite)
    values = _converted(x.values, dtype) if dtype in _UNSIGNED else unpacked(x).to(x.values.dtype)
    return computed(values, dtype, x.layout)


@models("fill_implicit_tile_padding")
def fill_implicit_tile_padding(x: Tensor, value: float) -> Tensor:
    check(x, ALL_DTYPES)
    require(len(x.shape) >= 2, "the tensor must have at least two dimensions")
    x.buffer.padding = value
    return x.moved(x.data, view=True)
