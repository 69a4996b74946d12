"""The Python for the ops that can write their result into an operand's buffer."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.emit.calls import Code, Namer, call, ttnn_call


@call.register
def _arithmetic(op: tt.ArithmeticOp, name: Namer) -> str:
    in_place = {"output_tensor": op.argument(op.overwrites), "dtype": None} if op.overwrites else {}
    return ttnn_call(op, name, {"overwrites": None} | in_place)


@call.register
def _ternary(op: tt.TernaryOp, name: Namer) -> str:
    in_place = {"output_tensor": op.operands[0], "memory_config": None} if op.in_place else {}
    return ttnn_call(op, name, {"in_place": None} | in_place)


@call.register
def _adamw(op: tt.AdamWOp, name: Namer) -> str:
    outputs = {"exp_avg_out": op.exp_avg, "exp_avg_sq_out": op.exp_avg_sq} if op.in_place else {}
    return f"{ttnn_call(op, name, {'in_place': None} | outputs)}[:3]"  # The fourth result is AMSGrad's.


@call.register
def _update(op: tt.UpdateOp, name: Namer) -> str:
    cache = op.cache if op.in_place else Code(f"ttnn.clone({name(op.cache)})")
    return ttnn_call(op, name, {"cache": cache, "in_place": None})
