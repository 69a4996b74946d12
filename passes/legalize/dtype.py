"""tt-legalize-dtype: give each operand a dtype that the op has a kernel for."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, is_float
from ttc.passes.legalize.base import Legalizer
from ttc.passes.rewrite.builder import Builder


def _legal_dtype(op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> tt.DType | None:
    """The dtype that `value` must have for `op`, or None if there is no kernel for it.

    Floats are promoted to the widest among the op's data, and rounded if there is only a bfloat16 kernel. An integer
    never becomes a float, which could not hold it.
    """
    offered = [dtype for dtype in needs.dtypes if dtype in target.dtypes]
    if needs.role == tt.Role.COORDINATE:
        return tt.DType(dtype_of(value)) if dtype_of(value) in offered else None
    if needs.role == tt.Role.INDEX:
        usable = not is_float(dtype_of(value)) and dtype_of(value) in target.dtypes
        return offered[0] if usable and offered else None
    if dtype_of(value) in (tt.DType.BF4, tt.DType.BF8) and dtype_of(value) in offered:
        return tt.DType(dtype_of(value))
    if op.can_mix_floats and op.argument("result_dtype") and dtype_of(value) in offered and is_float(dtype_of(value)):
        return tt.DType(dtype_of(value))
    data = {dtype_of(other) for declared, other in op.tensors() if declared.role == tt.Role.DATA} or {dtype_of(value)}
    if not all(map(is_float, data)):
        return next((dtype for dtype in offered if data == {dtype}), None)
    wanted = (tt.DType.F32, tt.DType.BF16) if tt.DType.F32 in data else (tt.DType.BF16,)
    return next((dtype for dtype in wanted if dtype in offered), None)


@dataclass(frozen=True)
class LegalizeDtype(Legalizer):
    """Cast each operand to a dtype that its op has a kernel for."""

    name = "tt-legalize-dtype"

    def obstacle(self, op: tt.TtOp, target: tt.Target) -> str | None:
        for needs, value in op.tensors():
            if _legal_dtype(op, needs, value, target) is None:
                dtypes = " and ".join(sorted({dtype_of(value) for _, value in op.tensors()}))
                return f"ttnn.{op.ttnn} has no kernel for {dtypes} on {target.name}"
        return None

    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        dtype = _legal_dtype(op, needs, value, target)
        return None if dtype == dtype_of(value) else f"must be {dtype}"

    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        dtype = _legal_dtype(op, needs, value, b.target)
        assert dtype is not None
        return b.cast(value, dtype)

    def restore(self, b: Builder, op: tt.TtOp, result: SSAValue, spec: tt.Spec) -> SSAValue:
        if (dtype_of(result), spec.dtype) == (tt.DType.BF16, tt.DType.F32):
            op.attributes[tt.ROUNDED] = UnitAttr()
        return b.cast(result, spec.dtype)
