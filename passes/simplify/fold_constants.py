"""tt-fold-constants: let PyTorch rearrange weights before they are uploaded, instead of the device after."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import dtype_of, shape_of, with_size
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import HOST_DTYPES, Builder, torch_dtype
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()

_ATEN_OVERLOADS: dict[type[tt.TtOp], str] = {
    tt.ReshapeOp: "reshape",
    tt.PermuteOp: "permute",
    tt.ConcatOp: "cat",
    tt.RepeatOp: "repeat",
    tt.AddOp: "add.Tensor",
    tt.SubtractOp: "sub.Tensor",
    tt.MultiplyOp: "mul.Tensor",
    tt.RsqrtOp: "rsqrt",
}


def _on_host(b: Builder, value: Any) -> Any:
    """The torch tensor that equals an uploaded constant. Any other argument is returned as it is."""
    if (upload := producer(value, tt.FromTorchOp)) is None:
        return value
    host, dtype = upload.input, HOST_DTYPES[upload.dtype]
    if dtype_of(host) != dtype:
        host = b.once("_to_copy", shape_of(host), dtype, host, dtype=torch_dtype(dtype))
    return host if shape_of(host) == upload.shape else b.once("reshape", upload.shape, dtype, host, upload.shape)


def _upload(b: Builder, host: SSAValue, like: SSAValue) -> SSAValue:
    spec = tt.spec_of(like)
    return b(tt.FromTorchOp, host, spec.shape, spec.dtype, spec.layout, spec.memory)


@rules.on(*_ATEN_OVERLOADS)
def compute_on_host(b: Builder, op: tt.TtOp) -> SSAValue | None:
    if not all(map(is_constant, op.operands)) or (isinstance(op, tt.ArithmeticOp) and op.all_activations):
        return None
    positional = [op.argument(name) for name, parameter in op.parameters.items() if not parameter.keyword]
    args = map_leaves(lambda leaf: _on_host(b, leaf), positional)
    dtype = HOST_DTYPES[dtype_of(op.result)]
    return _upload(b, b.once(_ATEN_OVERLOADS[type(op)], shape_of(op.result), dtype, *args), op.result)


@rules.on(tt.TypecastOp)
def cast_on_host(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    if not is_constant(op.input):
        return None
    host, dtype = _on_host(b, op.input), HOST_DTYPES[op.dtype]
    return _upload(b, b.once("_to_copy", shape_of(host), dtype, host, dtype=torch_dtype(dtype)), op.result)


@rules.on(tt.SliceOp)
def slice_on_host(b: Builder, op: tt.SliceOp) -> SSAValue | None:
    if not is_constant(op.input):
        return None
    host = _on_host(b, op.input)
    for dim, size in enumerate(shape_of(op.result)):
        if size != shape_of(host)[dim]:
            shape = with_size(shape_of(host), dim, size)
            host = b.once("slice.Tensor", shape, dtype_of(host), host, dim, op.starts[dim], op.ends[dim], op.steps[dim])
    return _upload(b, host, op.result)


@dataclass(frozen=True)
class FoldConstants(RulePass):
    """Move the rearranging of weights, and arithmetic on them, to the host."""

    name = "tt-fold-constants"
    rules = rules
