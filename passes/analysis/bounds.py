"""Which integers are known to be positions, such as those that a sort gives."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, is_float, shape_of


def _is_positive_constant(value: SSAValue) -> bool:
    upload = producer(value, tt.FromTorchOp)
    full = producer(upload.input, aten.op("full")) if upload else None
    return full is not None and isinstance(number := full.argument("fill_value"), int) and number > 0


def position_limit(value: SSAValue, depth: int = 16) -> int | None:
    """A number such that each element is at least zero and less than it, if the last `depth` ops tell of one."""
    op = producer(value, tt.TtOp)
    if op is None or not depth or is_float(dtype_of(value)):
        return None
    if isinstance(op, tt.SortOp | tt.ArgmaxOp):
        return shape_of(op.input)[-1]
    if isinstance(op, tt.DivOp) and _is_positive_constant(op.operands[1]):
        return position_limit(op.operands[0], depth - 1)
    data = [x for needs, x in op.tensors() if needs.role == tt.Role.DATA]
    if (op.only_moves or isinstance(op, tt.TypecastOp)) and len(data) == 1:
        return position_limit(data[0], depth - 1)
    return None
