"""tt-update-in-place: let an update overwrite its operand, where nothing reads the old value afterwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_speculatable

from ttc.dialects import control, tt
from ttc.dialects.control import Channel, ControlOp, block_of, terminator
from ttc.dialects.module import (
    FORWARD,
    OVERWRITTEN,
    PRIVATE,
    SHARED,
    UPDATED,
    argument_attribute,
    functions,
    is_resident,
    mark,
)
from ttc.dialects.tensors import dtype_of
from ttc.passes.analysis.buffers import owner_of_buffer, with_views
from ttc.passes.analysis.liveness import Liveness
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.edges import feed


def _shared_arguments(function: FuncOp, results: Sequence[SSAValue]) -> list[int]:
    """The arguments whose buffers these results may have. That of a loop or a branch may be any one's."""
    roots = set(map(owner_of_buffer, results))
    is_unknown = any(isinstance(x.owner, Operation) and not isinstance(x.owner, tt.TtOp) for x in roots)
    given = (x for x in function.args if tt.is_ttnn(x) and not is_resident(x))
    return [x.index for x in given if is_unknown or x in roots]


def _enclosing(op: Operation, value: SSAValue) -> Iterator[Operation]:
    """The loops and branches that hold `op`, and not the definition of `value`."""
    while op.parent is not block_of(value) and (parent := op.parent_op()):
        yield parent
        op = parent


def _exclude_each_other(first: Operation, second: Operation, branches: list[Operation]) -> bool:
    """Whether the two ops are on different sides of one of these branches."""
    for branch in branches:
        holds_first = [side.is_ancestor(first) for side in branch.regions]
        holds_second = [side.is_ancestor(second) for side in branch.regions]
        if any(holds_second) and holds_first != holds_second:
            return True
    return False


def _reads_in_step(op: Operation, written: int, read: int) -> bool:
    """Whether the op reads each element of one operand just before it writes that of the other."""
    return isinstance(op, tt.TtOp) and op.overwrites_what_it_reads and op.operands[written] is op.operands[read]


def _channel_of(value: SSAValue) -> Channel | None:
    """The carry or the branch's result that `value` receives. The body still needs what a loop's test gets."""
    op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    if not isinstance(op, ControlOp) or (isinstance(op, control.WhileOp) and value in op.test.args):
        return None
    return next((channel for channel in op.channels() if value in channel.receivers), None)


class _Buffers:
    """Finds out whether an op is the last to need a buffer, and makes that so for the carries that it is asked for."""

    def __init__(self, function: FuncOp, target: tt.Target, *, may_overwrite_arguments: bool) -> None:
        self._position, self._target = Liveness(function).position, target
        self._may_overwrite_arguments = may_overwrite_arguments
        self._claimed: set[SSAValue] = set()
        self.overwritten: list[int] = []

    def _buffer_if_last_use(self, user: Operation, index: int) -> SSAValue | None:
        """The value that has the operand's buffer, if all that shares it has been read by then, and kept by nothing."""
        root = owner_of_buffer(user.operands[index])
        enclosing = list(_enclosing(user, root))
        if any(isinstance(op, control.LoopOp) for op in enclosing):
            return None
        for use in (use for value in with_views(root) for use in value.uses):
            other = use.operation
            is_own = other is user and (use.index == index or _reads_in_step(user, index, use.index))
            if is_own or _exclude_each_other(user, other, enclosing):
                continue
            is_earlier = self._position.get(other, -1) < self._position[user]  # The others are this pass's clones.
            if not isinstance(other, tt.TtOp) or not is_earlier:
                return None
        return root

    def is_private(self, user: Operation, index: int) -> bool:
        """Whether the op is the last to need this operand's buffer, and that is the program's own or was claimed."""
        root = self._buffer_if_last_use(user, index)
        return root is not None and (isinstance(root.owner, tt.TtOp) or root in self._claimed)

    def claim(self, user: Operation, index: int) -> bool:
        """Whether the op may overwrite this operand. If it is a carry, whatever feeds that is made private too."""
        if (root := self._buffer_if_last_use(user, index)) is None:
            return False
        if isinstance(root.owner, tt.TtOp) or root in self._claimed:
            return True
        if channel := _channel_of(root):
            self._claimed.update(filter(_channel_of, channel.receivers))
            for place in channel.feeds:
                if not self.claim(*place):
                    b = Builder(place[0], self._target)
                    feed(b, place, partial(b, tt.CloneOp))
        elif isinstance(root, BlockArgument) and argument_attribute(root, UPDATED) and self._may_overwrite_arguments:
            self._claimed.add(root)
            self.overwritten.append(root.index)
        return root in self._claimed


def _can_fail_on_the_host(op: Operation) -> bool:
    if isinstance(op, tt.FromTorchOp):
        return dtype_of(op.input) == "i64"  # It may not fit int32.
    is_terminator = op.next_op is None
    if is_terminator or isinstance(op, (ControlOp, *tt.STACK_OPS)):
        return False
    return not tt.is_device_only(op) and not is_speculatable(op)


def _checks_to_move_up(first: Operation) -> list[Operation] | None:
    """The host's work from `first` on that can fail, with the host's work that it needs. None if some has to wait."""
    later = [first]
    while later[-1].next_op:
        later.append(later[-1].next_op)
    needed = {inner for op in later for inner in op.walk() if _can_fail_on_the_host(inner)}
    for op in reversed(later):
        if op in needed:
            needed.update(x.owner for x in op.operands if isinstance(x.owner, Operation))
    early = [op for op in later if op in needed]
    is_nested = any(inner in needed for op in later for inner in op.walk() if inner is not op)
    return None if is_nested or any(op.regions or tt.is_device_only(op) for op in early) else early


@dataclass(frozen=True)
class UpdateInPlace(ModulePass):
    """Let each update overwrite its operand if nothing reads that afterwards, and put the host's checks first."""

    name = "tt-update-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (function := functions(op).get(FORWARD)) is None:
            return
        body, returned = function.body.block, terminator(function.body.block)
        updates = [call for call in function.walk() if isinstance(call, tt.TtOp) and call.overwritable]
        if not updates and not any(map(tt.is_ttnn, returned.operands)):
            return
        first = body.find_ancestor_op_in_block(updates[0]) if updates else None
        checks = _checks_to_move_up(first) if first else None
        buffers = _Buffers(function, tt.target_of(op), may_overwrite_arguments=checks is not None)
        for update in updates:
            indices = [list(update.operands).index(x) for x in update.overwritable]
            update.set_literals(in_place=all(buffers.claim(update, index) for index in indices))
        if buffers.overwritten and first and checks is not None:
            start = tt.StartWritesOp.call({}, ())
            start.location = first.location
            Rewriter.insert_op([*map(body.detach_op, checks), start], InsertPoint.before(first))
        private = [i for i, x in enumerate(returned.operands) if tt.is_ttnn(x) and buffers.is_private(returned, i)]
        mark(function, OVERWRITTEN, arguments=buffers.overwritten)
        mark(function, PRIVATE, results=private)
        others = [x for i, x in enumerate(returned.operands) if tt.is_ttnn(x) and i not in private]
        mark(function, SHARED, arguments=_shared_arguments(function, others))
