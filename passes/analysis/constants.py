"""Which values depend on weights alone, and so are the same in each call."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.traits import is_side_effect_free

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.module import weight_name


def is_constant(value: SSAValue) -> bool:
    """Whether a ttnn tensor is the plain upload of a torch tensor that depends on weights alone."""
    upload = producer(value, tt.FromTorchOp)
    return upload is not None and upload.is_constant


def ops_of_weights(module: ModuleOp) -> set[aten.AtenOp]:
    """The aten ops that depend on weights alone. Unlike `is_host_constant`, it works before conversion."""
    found: set[aten.AtenOp] = set()
    for op in module.walk():
        if not isinstance(op, aten.AtenOp) or not is_side_effect_free(op):
            continue
        if all(value.owner in found or weight_name(value) is not None for value in op.operands):
            found.add(op)
    return found
