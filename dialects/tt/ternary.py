"""Elementwise ops that do a product and a sum in one kernel, and round once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.call import Parameter
from ttc.dialects.effects import Effects
from ttc.dialects.tensors import is_number, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.elementwise import ElementwiseOp
from ttc.dialects.tt.parameters import FLOATS, operand
from ttc.dialects.tt.target import NOT_GRAYSKULL

_FLOATS: dict[str, Any] = {"dtypes": FLOATS, "min_rank": 2, "max_rank": 5}


class StepOp(TtOp):
    """An op whose numbers may be known only at run time, as an optimizer's are."""

    missing_on = NOT_GRAYSKULL

    def verify_operand(self, value: SSAValue) -> None:
        if not is_number(value):
            super().verify_operand(value)


class OverwritingOp(StepOp):
    """It writes into its `overwritable` operands if `in_place`."""

    in_place = Parameter("bool", False, keyword=True)

    def effects(self) -> Effects:
        return None if self.in_place else super().effects()


class TernaryOp(OverwritingOp, ElementwiseOp):
    overwrites_what_it_reads = True

    @property
    def functions(self) -> tuple[str, ...]:
        return "multiply", "add"

    @property
    def overwritable(self) -> Sequence[SSAValue]:
        return self.operands[:1] if shape_of(self.operands[0]) == shape_of(self.result) else ()

    @property
    def is_view(self) -> bool:
        return bool(self.in_place)


class AddcmulOp(TernaryOp):
    """`input + value * lhs * rhs`.

        %new = tt.addcmul(%weight, %gradient, %one, value=%rate) : !tt.tensor<1x4x8xbf16, tile, dram>

    It rounds once, and a tie to even. `tt.add` rounds a bfloat16 tie away from zero, so that weights would grow by
    0.03% in each step of an optimizer.
    """

    name = "tt.addcmul"

    input = operand(**_FLOATS)
    lhs = operand(**_FLOATS)
    rhs = operand(**_FLOATS)
    value = Parameter("Scalar", 1.0, keyword=True)


class LerpOp(TernaryOp):
    """`start + weight * (end - start)`.

    %y = tt.lerp(%running, %seen, 0.1) : !tt.tensor<1x3xf32, tile, dram>
    """

    name = "tt.lerp"

    start = operand(**_FLOATS)
    end = operand(**_FLOATS)
    weight = Parameter("Scalar")
