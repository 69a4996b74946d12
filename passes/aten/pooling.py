"""The rule of `aten-recognize` that spares the gradient of max pooling its indices, which only int32 can hold."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.passes.aten.formulas import arguments_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules

rules = Rules()


@rules.on(aten.op("max_pool2d_with_indices_backward"), aten.op("max_pool3d_with_indices_backward"))
def own_indices(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    _, *pooled, indices = op.arguments.values()
    if op.attributes or arguments_of(indices, op.overload.removesuffix("_backward")) != tuple(pooled):
        return None
    marked = b.add(op.clone())
    marked.attributes[aten.OWN_INDICES] = UnitAttr()
    return marked.result
