"""What PyTorch knows of an op that a plug-in takes over: the defaults of its arguments, and its results' types."""

from __future__ import annotations

from typing import Any

import torch
from xdsl.ir import SSAValue

from ttc.capture.private import FakeTensorMode, OpOverload
from ttc.capture.storage import tensors_in
from ttc.dialects import aten
from ttc.dialects.literal import Symbol, map_leaves
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_number, shape_of
from ttc.dialects.text import describe
from ttc.errors import TtcError

# A schema gives the default of these types as a position in the C++ enum.
_ENUMS = {
    "ScalarType": "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16",
    "Layout": "strided sparse_coo sparse_csr",
    "MemoryFormat": "contiguous_format preserve_format channels_last channels_last_3d",
}


def default_of(parameter: Any) -> Any:
    """The default of a schema's parameter, as a caller would write it."""
    default = parameter.default_value
    for kind, members in _ENUMS.items():
        if isinstance(default, int) and kind in str(parameter.real_type):
            return getattr(torch, members.split()[default])
    return default


def torch_constant(leaf: Any) -> Any:
    """A dtype, layout or memory format of the IR as PyTorch's own object. Any other literal stays as it is."""
    return getattr(torch, leaf.name.removeprefix("torch.")) if isinstance(leaf, Symbol) else leaf


def _torch_dtype(value: SSAValue) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, TORCH_DTYPES[dtype_of(value)])
    return dtype


def _example(leaf: Any) -> Any:
    if isinstance(leaf, SSAValue):
        return torch.empty(shape_of(leaf), dtype=_torch_dtype(leaf))
    return torch_constant(leaf)


def verify_by_fake_kernel(target: OpOverload, op: aten.AtenOp) -> None:
    """Check the result types of a call of `target`. The dialect has rules only for the ops that ttc itself lowers."""
    if any(map(is_number, op.operands)):  # A fake kernel needs its value.
        return
    with FakeTensorMode(), torch.autocast("cpu", enabled=False):
        if isinstance(op, aten.OpaqueOp):
            args, pairs = map_leaves(_example, [op.args, op.kwargs])
            results = target(*args, **dict(pairs))
        else:
            given = {name: map_leaves(_example, value) for name, value in op.arguments.items()}
            args = [given.pop(name) for name, parameter in op.parameters.items() if not parameter.keyword]
            results = target(*args, **given)
    expected = [(tuple(x.shape), x.dtype) for x in tensors_in(results)]
    if expected != [(tuple(shape_of(x)), _torch_dtype(x)) for x in op.results]:
        listed = ", ".join(f"{dtype} of shape {list(shape)}" for shape, dtype in expected)
        raise TtcError(f"{describe(op)}: the result must be {listed}")
