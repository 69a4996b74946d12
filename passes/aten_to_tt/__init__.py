"""convert-aten-to-tt: each aten op is computed once on the host, lowered to tt ops, or marked as a fallback."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import aten, tt
from ttc.dialects.literal import map_leaves
from ttc.dialects.program import weight_name
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_float, shape_of
from ttc.errors import OptionError
from ttc.passes.aten_to_tt import (  # noqa: F401 - importing a family registers its lowerings.
    attention,
    convolution,
    elementwise,
    indexing,
    loss,
    matmul,
    movement,
    normalization,
    pooling,
    reduction,
)
from ttc.passes.aten_to_tt.lowering import LOWERINGS, Lowering, Unsupported
from ttc.passes.builder import Builder, torch_dtype
from ttc.passes.constants import is_host_constant
from ttc.passes.rewriting import producer, rewrite

PRECISIONS = ("keep", "bfloat16")

# The device would compute these with less precision, or without their wrap-around.
_FOREIGN_DTYPES = ("f64", "i16", "i8", "ui8")


def _check_dtypes(op: aten.AtenOp) -> None:
    results = [dtype_of(value) for value in op.results]
    # A float64 operand may be rounded on upload where PyTorch would round it too.
    wide = [] if all(map(is_float, results)) else [dtype for dtype in map(dtype_of, op.operands) if dtype == "f64"]
    for dtype in (*results, *wide):
        if dtype in _FOREIGN_DTYPES:
            raise Unsupported(f"the device does not compute in {TORCH_DTYPES[dtype]}")


def _on_device(b: Lowering, leaf: Any) -> Any:
    if not isinstance(leaf, SSAValue):
        return leaf
    if 0 in shape_of(leaf):
        raise Unsupported("a ttnn tensor has at least one element")
    if download := producer(leaf, tt.ToTorchOp):
        return b.reshape(download.input, shape_of(leaf))
    dtype = b.storage(dtype_of(leaf))
    saturate = b.narrows(dtype_of(leaf)) and weight_name(leaf) is None
    return b(tt.FromTorchOp, leaf, shape_of(leaf), dtype, saturate=saturate)


def _on_host(b: Lowering, value: SSAValue | None, result: SSAValue) -> SSAValue | None:
    shape, dtype = shape_of(result), dtype_of(result)
    if not result.uses:
        return None
    if 0 in shape:
        return b.once("empty.memory_format", shape, dtype, shape, dtype=torch_dtype(dtype))
    if value is None:
        raise Unsupported("ttnn gives only the first of its results")
    return b(tt.ToTorchOp, b.reshape(b.cast(value, b.storage(dtype)), shape), shape, dtype)


def _lower(b: Lowering, op: aten.AtenOp) -> Sequence[SSAValue | None]:
    if op.is_pure and all(0 in shape_of(result) for result in op.results):
        return [_on_host(b, None, result) for result in op.results]
    if (lowering := LOWERINGS.get(op.name.removeprefix("aten."))) is None:
        raise Unsupported(f"ttc has no lowering for {op.target if isinstance(op, aten.OpaqueOp) else op.name}")
    _check_dtypes(op)
    values = lowering(b, *map_leaves(lambda leaf: _on_device(b, leaf), list(op.arguments.values())))
    values = [values] if isinstance(values, SSAValue) else values
    return [_on_host(b, value, result) for value, result in zip(values, op.results, strict=True)]


@dataclass(frozen=True)
class ConvertAtenToTt(ModulePass):
    name = "convert-aten-to-tt"

    target: str | None = None  # By default the module's own, or Wormhole.
    precision: str = "keep"

    def convert(self, outer: Builder, op: Operation) -> Sequence[SSAValue | None] | None:
        if not isinstance(op, aten.AtenOp) or op.attributes.keys() & {aten.ONCE, aten.FALLBACK}:
            return None
        if op.is_pure and all(map(is_host_constant, op.operands)):
            op.attributes[aten.ONCE] = UnitAttr()
            return None
        b = Lowering(op, outer.target, self.precision)
        b.ops = outer.ops
        try:
            results = _lower(b, op)
        except Unsupported as reason:
            op.attributes[aten.FALLBACK] = StringAttr(str(reason))
            return None
        if self.precision == "keep" and b.narrows(dtype_of(op.results[0])):
            for new in b.ops:
                if isinstance(new, tt.TtOp) and not isinstance(new, tt.FromTorchOp | tt.ToTorchOp):
                    new.attributes[tt.ROUNDED] = UnitAttr()
        return results

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for name, value, choices in (("target", self.target, tt.TARGETS), ("precision", self.precision, PRECISIONS)):
            if value is not None and value not in choices:
                raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value}")
        current = tt.target_of(op)
        tt.set_target(op, current if self.target in (None, current.name) else tt.TARGETS[str(self.target)])
        rewrite(op, self.convert, repeat=False)
