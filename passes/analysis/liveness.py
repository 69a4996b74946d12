"""For how long each value of a function is needed. Deallocation, the memory plan and the report all go by this."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.control import block_of


def users_of(value: SSAValue) -> list[Operation]:
    """The ops that need `value`, once for each use. A deallocation does not."""
    return [use.operation for use in value.uses if not isinstance(use.operation, tt.DeallocateOp)]


class Liveness:
    """Numbers a function's ops in the order of the text, and finds each value's last use."""

    def __init__(self, function: FuncOp) -> None:
        self.ops = list(function.walk())
        self.position = {op: index for index, op in enumerate(self.ops)}

    def last_use(self, value: SSAValue) -> Operation | None:
        """The last op of the value's own block that needs it. A loop or a branch needs what its regions use.

        For a result that nothing uses, that is the op that makes it. For such an argument, it is None.
        """
        in_block = filter(None, map(block_of(value).find_ancestor_op_in_block, users_of(value)))
        maker = value.owner if isinstance(value.owner, Operation) else None
        return max(in_block, key=self.position.__getitem__, default=maker)

    def end(self, values: Iterable[SSAValue]) -> int:
        """The position of the last op that needs any of these values."""
        return max((self.position[op] for op in map(self.last_use, values) if op), default=0)
