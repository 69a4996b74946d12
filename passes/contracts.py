"""What can hold of a module between two stages. Each function takes an op and says how that breaks it, if it does."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ttc.dialects import aten, tt
from ttc.dialects.call import CallOp
from ttc.dialects.control import ControlOp
from ttc.dialects.module import FORWARD, weight_name
from ttc.dialects.origin import identity_of
from ttc.passes import legalize

Contract = Callable[[Operation, tt.Target], str | None]


def identified(op: Operation, target: tt.Target) -> str | None:
    """Each aten op has an identity."""
    return "has no identity" if isinstance(op, aten.AtenOp) and identity_of(op) is None else None


def only_declared_attributes(op: Operation, target: tt.Target) -> str | None:
    """No op has an attribute that its verifier does not know, but for those named after a dialect, as in MLIR."""
    if isinstance(op, CallOp):
        for name in op.attributes.keys() - op.attribute_types.keys():
            if "." not in name:
                return f"has the attribute '{name}', which it does not declare"
    return None


def converted(op: Operation, target: tt.Target) -> str | None:
    """Each op that is left to PyTorch says why, and each tt op can be made legal."""
    return legalize.unconverted(op, target)


def legal(op: Operation, target: tt.Target) -> str | None:
    """ttnn accepts each operand."""
    return legalize.illegal(op, target)


def prepared(op: Operation, target: tt.Target) -> str | None:
    """Each convolution's weights are arranged for it."""
    return "has weights that are not prepared" if isinstance(op, tt.ConvolutionOp) and not op.is_prepared else None


def weights_hoisted(op: Operation, target: tt.Target) -> str | None:
    """@forward takes no raw weight."""
    if isinstance(op, FuncOp) and op.sym_name.data == FORWARD and any(map(weight_name, op.args)):
        return "takes a weight, which belongs in @prepare"
    return None


def l1_stays_inside(op: Operation, target: tt.Target) -> str | None:
    """No tensor in L1 enters or leaves a function or a region, so a program leaves L1 empty."""
    if isinstance(op, ControlOp) or (op.parent is not None and op is op.parent.last_op):
        memories = {tt.spec_of(value).memory for value in op.operands if tt.is_ttnn(value)}
        if memories & {tt.Memory.L1, *tt.SHARDED.values()}:
            return "passes on a tensor in L1"
    return None
