"""tt-upload-bytes: send a uint8 input to the device as it is, and widen it there."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.tensors import dtype_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

_WIDEST_ROW = 2**14  # A reshape holds whole rows in L1.

rules = Rules()


@rules.on(tt.FromTorchOp)
def widen_on_device(b: Builder, op: tt.FromTorchOp) -> SSAValue | None:
    """A short row, such as a pixel's channels, would be padded to many times its size. So such rows go up merged."""
    spec = tt.spec_of(op.result)
    is_input = dtype_of(op.input) == "ui8" and not is_host_constant(op.input) and spec.shape
    if not is_input or spec.dtype not in tt.NUMBERS or spec.memory == tt.Memory.HOST:
        return None
    if tt.DType.U8 not in b.target.dtypes or not b.has_kernel(tt.TypecastOp, tt.ReshapeOp, tt.ToLayoutOp):
        return None
    shape, layout = spec.shape, spec.layout
    if len(shape) > 2 and shape[-1] < tt.TILE_SIZE // 2 and math.prod(shape[-2:]) <= _WIDEST_ROW:
        shape, layout = (*shape[:-2], math.prod(shape[-2:])), tt.Layout.ROW_MAJOR
    uploaded = b.copy(op, shape=shape, dtype=tt.DType.U8, layout=layout).result
    return b.to_layout(b.reshape(b.cast(uploaded, spec.dtype), spec.shape), spec.layout)


@dataclass(frozen=True)
class UploadBytes(RulePass):
    """Upload each uint8 input as bytes, and cast it on the device."""

    name = "tt-upload-bytes"
    rules = rules
