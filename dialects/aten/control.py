"""PyTorch's loops and branches, on torch tensors and Python numbers."""

from __future__ import annotations

from xdsl.ir import Attribute, SSAValue

from ttc.dialects import control
from ttc.dialects.tensors import dtype_of, shape_of, torch_type


class YieldOp(control.YieldOp):
    """Ends a region, and hands its values to the loop or the branch: `aten.yield([%next_i, %next_h])`."""

    name = "aten.yield"


class _Control(control.ControlOp):
    terminator = YieldOp

    def row_type(self, sequence: SSAValue) -> Attribute:
        return torch_type(shape_of(sequence)[1:], dtype_of(sequence))


class CondOp(_Control, control.CondOp):
    """`torch.cond`: runs one of two regions, and gives what it yields.

    %y = aten.cond(%flag) : tensor<3xf32> then { aten.yield([%a]) } else { aten.yield([%b]) }
    """

    name = "aten.cond"


class WhileOp(_Control, control.WhileOp):
    """`torch.while_loop`: runs the body on the carries for as long as the test yields true.

    %n = aten.while_loop([%start]) : i64 test {
    ^bb0(%i: i64):
      %again = aten.number("lt", [%i, 10]) : i1
      aten.yield([%again])
    } body {
    ^bb0(%i: i64):
      %next = aten.number("add", [%i, 1]) : i64
      aten.yield([%next])
    }
    """

    name = "aten.while_loop"


class ScanOp(_Control, control.ScanOp):
    """PyTorch's `scan`: runs the body on the carries and on each row of the sequences, and stacks the rows it yields.

    %total, %sums = aten.scan([%zero], [%xs]) : tensor<3xf32>, tensor<8x3xf32> body {
    ^bb0(%carry: tensor<3xf32>, %row: tensor<3xf32>):
      %sum = aten.add.Tensor(%carry, %row) : tensor<3xf32>
      aten.yield([%sum, %sum])
    }
    """

    name = "aten.scan"


class MapOp(_Control, control.MapOp):
    """PyTorch's `map`: a scan with no carries.

    %ys = aten.map([%xs]) : tensor<8x3xf32> body {
    ^bb0(%row: tensor<3xf32>):
      %y = aten.relu(%row) : tensor<3xf32>
      aten.yield([%y])
    }
    """

    name = "aten.map"
