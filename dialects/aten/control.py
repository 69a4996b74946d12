"""PyTorch's loops and branches, on torch tensors and Python numbers."""

from __future__ import annotations

from xdsl.ir import Attribute, SSAValue

from ttc.dialects import control
from ttc.dialects.tensors import dtype_of, shape_of, torch_type


class YieldOp(control.YieldOp):
    name = "aten.yield"


class _Control(control.ControlOp):
    terminator = YieldOp

    def row_type(self, sequence: SSAValue) -> Attribute:
        return torch_type(shape_of(sequence)[1:], dtype_of(sequence))


class CondOp(_Control, control.CondOp):
    name = "aten.cond"


class WhileOp(_Control, control.WhileOp):
    name = "aten.while_loop"


class ScanOp(_Control, control.ScanOp):
    name = "aten.scan"


class MapOp(_Control, control.MapOp):
    name = "aten.map"
