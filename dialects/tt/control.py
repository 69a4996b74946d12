"""Loops and branches that Python runs, and whose tensors can stay on the device.

dialects/control.py defines their structure.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation, SSAValue

from ttc.dialects import control
from ttc.dialects.call import require
from ttc.dialects.tensors import dtype_of, shape_of, torch_type
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.transfers import HostOperandOp
from ttc.dialects.tt.types import Layout, Memory, TensorType, is_prepared, is_ttnn, spec_of

MIN_ROW_RANK = 2  # A row of lower rank is part of a tile, and ttnn would unpack the whole sequence to cut it out.


class YieldOp(control.YieldOp):
    """Ends a region, and gives its values to the op around it: `tt.yield([%x, %y])`."""

    name = "tt.yield"


class _Control(control.ControlOp):
    """A loop or a branch whose regions may take and yield ttnn tensors, besides host values."""

    terminator = YieldOp

    def verify_value(self, value: SSAValue) -> None:
        if not is_ttnn(value):
            super().verify_value(value)

    def row_type(self, sequence: SSAValue) -> Attribute:
        if not is_ttnn(sequence):
            return torch_type(shape_of(sequence)[1:], dtype_of(sequence))
        spec = spec_of(sequence)
        require((spec.layout, spec.memory) == (Layout.TILE, Memory.DRAM), "a sequence must be in tiles and in DRAM")
        require(len(spec.shape) > MIN_ROW_RANK, f"a sequence's rows must have at least {MIN_ROW_RANK} dimensions")
        return TensorType(spec._replace(shape=spec.shape[1:]))


class CondOp(_Control, control.CondOp):
    """Runs one of two regions, by a boolean on the host.

    %z = tt.cond(%p) : !tt.tensor<4xf32, tile, dram> then { tt.yield([%x]) } else { tt.yield([%y]) }
    """

    name = "tt.cond"


class WhileOp(_Control, control.WhileOp):
    """Runs `body` on the carries for as long as `test` yields true.

    %m = tt.while_loop([%n]) : i64 test { ^bb0(%i: i64): tt.yield([%p]) } body { ^bb0(%i: i64): tt.yield([%i]) }
    """

    name = "tt.while_loop"


class ScanOp(_Control, control.ScanOp):
    """Runs `body` on the carries and on each row of the sequences. Gives the last carries, and the stacked rows.

    %m = tt.scan([%n], [%xs]) : i64 body { ^bb0(%i: i64, %row: tensor<3xf32>): tt.yield([%i]) }
    """

    name = "tt.scan"


class MapOp(_Control, control.MapOp):
    """Runs `body` on each row of the sequences, and stacks the rows that it yields.

    %ys = tt.map([%xs]) : tensor<4x3xf32> body { ^bb0(%row: tensor<3xf32>): tt.yield([%row]) }
    """

    name = "tt.map"


class TraceOp(_Control):
    """Device ops that can be recorded once and then replayed, with no host work between them.

    %z = tt.trace() : !tt.tensor<4xf32, tile, dram> body {
      %y = tt.exp(%x) : !tt.tensor<4xf32, tile, dram>
      tt.yield([%y])
    }
    """

    name = "tt.trace"
    region_names = ("body",)

    def channels(self) -> Iterator[control.Channel]:
        yield from ()

    def verify_(self) -> None:
        super().verify_()
        *ops, yielder = self.blocks[0].ops
        require(all(map(is_device_only, ops)), "can hold only ops from the device to the device")
        require(not self.blocks[0].args and yielder.operand_types == self.result_types, "must yield its results")


def is_device_only(op: Operation) -> bool:
    """Whether the op touches no host value but for flags, and with the same flags sends the same commands."""
    values = [x for x in (*op.operands, *op.results) if x.type != i1]
    on_device = (is_prepared(x) or (is_ttnn(x) and spec_of(x).memory != Memory.HOST) for x in values)
    return isinstance(op, TtOp) and not isinstance(op, HostOperandOp) and all(on_device)


CONTROL_OPS: dict[str, type[control.ControlOp]] = {x.name: x for x in (CondOp, WhileOp, ScanOp, MapOp, TraceOp)}
