"""tt-configure-kernels: the cheapest settings for each kernel that lose nothing of its operands' precision."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects import tt


@dataclass(frozen=True)
class ConfigureKernels(ModulePass):
    """Give each op its fidelity, and its best kernel config that ttnn has not rejected."""

    name = "tt-configure-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, rejections = tt.target_of(op), tt.Rejections(op)
        for call in op.walk():
            if isinstance(call, tt.TtOp):
                if call.takes_compute_config:  # First, since which config is fastest depends on it.
                    call.set_literals(fidelity=call.needed_fidelity(target))
                call.configure(rejections.config_for(call))
