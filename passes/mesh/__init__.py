"""tt-distribute: make the program that each chip of a mesh runs.

The inputs are split along their batch. If the weights would not fit one chip, the large ones are split instead.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.dialects.module import functions
from ttc.passes.analysis.constants import is_constant
from ttc.passes.mesh.partition import Partition
from ttc.passes.mesh.propagation import Propagation
from ttc.passes.simplify.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ttc.passes.simplify.fold_constants import FoldConstants

_WEIGHT_SHARE = 0.8  # The fraction of DRAM that the weights may take. The rest is for the activations.


@dataclass(frozen=True)
class Distribute(ModulePass):
    """Make the program that each chip runs, if the module's target has several."""

    name = "tt-distribute"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        if target.chips == 1:
            return
        values = [x for call in op.walk() for x in call.operands if tt.is_ttnn(x)]
        if any(tt.spec_of(x).split for x in values):  # The module has been distributed before.
            return
        # A weight is held once for each kind of op that reads it, as a tied one is for an embedding and a product.
        forms = {(x, use.operation.name) for x in filter(is_constant, values) for use in x.uses}
        weights = (tt.spec_of(x)._replace(layout=tt.Layout.ROW_MAJOR) for x, _ in forms)
        too_large = sum(spec.nbytes for spec in weights) > _WEIGHT_SHARE * target.dram
        if too_large:  # So that each weight is uploaded as its product reads it.
            FoldConstants().apply(ctx, op)
        for function in functions(op).values():
            propagation = Propagation(function, target.chips, split_weights=too_large)
            Rewriter.replace_op(function, Partition(function, propagation, target).function)
        for cleanup in (DeadCodeElimination(), CommonSubexpressionElimination()):
            cleanup.apply(ctx, op)
