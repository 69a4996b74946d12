"""Which ops compute an angle. It must not be narrowed: in bfloat16, one of 1,000 radians is off by up to two."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ttc.dialects.module import ops_in
from ttc.dialects.tensors import dtype_of, is_float, is_number, shape_of

_PERIODIC = ("aten.sin", "aten.cos", "aten.tan", "aten.polar", "aten._fft_r2c")
_SUMS = ("aten.linear", "aten.addmm", "aten.convolution", "aten._grouped_mm")
_MAYBE_OUTER = ("aten.matmul", "aten.mm", "aten.bmm")


def _is_a_layer(op: Operation) -> bool:
    """Whether the op is among those for which a narrow precision is chosen."""
    if op.name in _MAYBE_OUTER:
        return shape_of(op.operands[0])[-1] > 1
    return op.name in _SUMS or "attention" in op.name


def _floats(op: Operation) -> list[SSAValue]:
    return [x for x in op.operands if not is_number(x) and is_float(dtype_of(x))]


def ops_of_angles(module: ModuleOp) -> set[Operation]:
    """Each periodic function and the arithmetic before it, unless a layer has rounded its operand anyway."""
    ops = ops_in(module)
    if not any(op.name in _PERIODIC for op in ops):
        return set()
    rounded: set[Operation] = set()
    for op in ops:
        if _is_a_layer(op) or any(x.owner in rounded for x in _floats(op)):
            rounded.add(op)
    found = {op for op in ops if op.name in _PERIODIC and op not in rounded}
    for op in reversed(ops):
        if op in found:
            found.update(x.owner for x in _floats(op) if isinstance(x.owner, Operation))
    return found
