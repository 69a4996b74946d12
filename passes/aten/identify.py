"""aten-identify-ops: give each op an identity, by which the tt ops that are made from it can be traced back to it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects import aten
from ttc.dialects.call import CallOp
from ttc.dialects.origin import identity_of, set_identity


@dataclass(frozen=True)
class IdentifyOps(ModulePass):
    """Give each op an identity in its location. Those that it finds stay, unless two aten ops share one."""

    name = "aten-identify-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = [call for call in op.walk() if isinstance(call, CallOp)]
        taken = set(map(identity_of, calls))
        unused = (identity for number in count() if (identity := f"#{number}") not in taken)
        of_aten_ops: set[str | None] = set()
        for call in calls:
            is_unconverted = isinstance(call, aten.AtenOp) and aten.ONCE not in call.attributes
            if identity_of(call) is None or (is_unconverted and identity_of(call) in of_aten_ops):
                set_identity(call, next(unused))
            if is_unconverted:
                of_aten_ops.add(identity_of(call))
