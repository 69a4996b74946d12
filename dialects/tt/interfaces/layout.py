"""What `tt-choose-layouts` and `tt-simplify-carries` ask an op about the form of its result."""

from __future__ import annotations

from typing import Any, ClassVar

from xdsl.ir import SSAValue

from ttc.dialects.tt.declaration import TtnnCall
from ttc.dialects.tt.types import Layout


class LayoutInterface(TtnnCall):
    """By default, an op needs the layouts that its operands declare, and its result has one fixed layout."""

    keeps_layout: ClassVar[bool] = False  # Its tensors may have either layout, which the result keeps.
    layout_setting: ClassVar[str | None] = None  # The argument that says which layout the result is to have.

    @property
    def gives_either_layout(self) -> bool:
        """Whether `tt-choose-layouts` may choose the layout of the result."""
        return self.keeps_layout or self.layout_setting is not None

    def preferred_layout(self, operand: SSAValue) -> Layout | None:
        """The layout in which `operand` needs no conversion, or None if either will do."""
        return next(needs.layout for needs, value in self.tensors() if value is operand)

    def moves_data_in(self, layout: Layout) -> bool:
        """Whether the device has work to do, if the operands and the result have this layout."""
        return True

    @property
    def goes_through_rows(self) -> bool:
        """Whether ttnn, if it is given tiles, converts the operands to rows and the result back."""
        return False

    def inverse_arguments(self) -> dict[str, Any] | None:
        """The arguments with which an op of this class undoes this one, or None if it cannot be undone."""
        return None
