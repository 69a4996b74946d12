"""Which values depend on weights alone, and so are the same in each call."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.traits import is_side_effect_free

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.module import is_training, weight_name
from ttc.dialects.tensors import rank_of

_KEEP_A_MATRIX = ("aten._to_copy", "aten.slice.Tensor", "aten.split_with_sizes")


def _is_matrix_in_training(host: SSAValue) -> bool:
    """Whether a torch tensor is a weight of rank 2 in a graph with gradients, or a cast or a slice of one."""
    while (op := producer(host, aten.AtenOp)) and op.name in _KEEP_A_MATRIX:
        host = op.operands[0]
    function = host.block.parent_op() if isinstance(host, BlockArgument) else None
    return function is not None and rank_of(host) == 2 and is_training(function)


def is_constant(value: SSAValue) -> bool:
    """Whether a ttnn tensor is the plain upload of a torch tensor that depends on weights alone.

    The host may then rearrange it at no cost. Not so a matrix in training: both graphs share its one form.
    """
    upload = producer(value, tt.FromTorchOp)
    return upload is not None and upload.is_constant and not _is_matrix_in_training(upload.input)


def ops_of_weights(module: ModuleOp) -> set[aten.AtenOp]:
    """The aten ops that depend on weights alone. Unlike `is_host_constant`, it works before conversion."""
    found: set[aten.AtenOp] = set()
    for op in module.walk():
        if not isinstance(op, aten.AtenOp) or not is_side_effect_free(op):
            continue
        if all(value.owner in found or weight_name(value) is not None for value in op.operands):
            found.add(op)
    return found
