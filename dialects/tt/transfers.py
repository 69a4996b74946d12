"""Uploads and downloads: the ops between torch tensors on the host and ttnn tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import TORCH_DTYPES, Shape, dtype_of, is_torch, shape_of, torch_type, verify_host_value
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.declaration import reshaped
from ttc.dialects.tt.interfaces.mesh import Split, SplitPlan
from ttc.dialects.tt.parameters import operand, require_choice
from ttc.dialects.tt.types import INTERLEAVED, DType, Layout, Memory, Place, Spec


def checked_spec(shape: Shape, dtype: str, layout: str, memory: str) -> Spec:
    """The `Spec` that these arguments of an op spell, or a verification error."""
    require_choice(dtype, list(DType))
    require_choice(layout, list(Layout))
    require_choice(memory, [Memory.HOST, *INTERLEAVED])
    return Spec(shape, DType(dtype), Layout(layout), Memory(memory))


def _require_parts(parts: Sequence[int], whole: Shape, share: Shape) -> None:
    fits = len(parts) == 2 and min(parts) > 0 and math.prod(whole) % math.prod(parts) == 0
    require(fits and share and min(share) > 0, f"cannot split {list(whole)} as {list(parts)} into {list(share)}")


class HostOperandOp(TtOp):
    """An op whose operands are torch tensors or Python numbers, and not ttnn tensors."""

    takes_memory_config = False

    def verify_operand(self, value: SSAValue) -> None:
        verify_host_value(value)


class FromTorchOp(HostOperandOp):
    """Upload a torch tensor or a Python number, reshaped and cast on the way. An int64 outside int32 is an error.

        %t = tt.from_torch(%x, [2, 3], "bf16", "row_major") : !tt.tensor<2x3xbf16, row_major, dram>

    On a mesh, `parts=[outer, units]` views the input as [outer, units, -1], and gives each chip its share of the units.
    If the chips do not divide the units, the last unit is repeated.
    """

    name = "tt.from_torch"
    work = None
    layout_setting = "layout"
    only_moves = True

    input = Parameter("Value")
    shape = Parameter("int[]")
    dtype = Parameter("str")
    layout = Parameter("str", Layout.TILE.value)
    memory = Parameter("str", Memory.DRAM.value)
    saturate = Parameter("bool", False, keyword=True)  # Round to bfloat16 first, keeping finite values finite.
    parts = Parameter("int[]?", None, keyword=True)

    @property
    def is_constant(self) -> bool:
        """Whether the input depends on weights alone, and is uploaded unsplit and unsaturated."""
        return not self.saturate and not self.parts and is_host_constant(self.input)

    def result_spec(self) -> Spec:
        if self.parts:
            _require_parts(self.parts, shape_of(self.input), self.shape)
            return checked_spec(self.shape, self.dtype, self.layout, self.memory)._replace(split=True)
        return checked_spec(reshaped(self.input, self.shape), self.dtype, self.layout, self.memory)

    @property
    def gives_either_layout(self) -> bool:
        """A constant needs no choice, since canonicalization gives each of its users an upload that suits it."""
        return self.memory != Memory.HOST and not self.is_constant

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        return [Memory.L1]

    def place_results(self, place: Place) -> None:
        self.set_literals(memory=place.memory)

    @property
    def uploaded(self) -> SSAValue:
        return self.operands[0]

    def arguments_for_share(self, plan: SplitPlan, chips: int) -> dict[str, Any]:
        if (split := plan.result) is None:
            return {}
        return {"shape": split.local(self.shape, chips), "parts": (split.outer(self.shape), split.units)}


class ToTorchOp(TtOp):
    """Download a tensor, reshaped and cast on the way. `parts` joins a split one, as `tt.from_torch` would split it.

    %y = tt.to_torch(%t, [2, 3], "f32") : tensor<2x3xf32>
    """

    name = "tt.to_torch"
    work = None
    takes_memory_config = False

    input = operand(layout=None, memories=tuple(Memory))
    shape = Parameter("int[]")
    dtype = Parameter("str")
    parts = Parameter("int[]?", None, keyword=True)

    def inferred_types(self) -> Sequence[Attribute]:
        require_choice(self.dtype, list(TORCH_DTYPES))
        require(bool(self.parts) == self.has_split_operand, "needs `parts` for a split tensor, and for no other")
        if self.parts:
            _require_parts(self.parts, self.shape, shape_of(self.input))
            return [torch_type(self.shape, self.dtype)]
        return [torch_type(reshaped(self.input, self.shape), self.dtype)]

    def plan_split(self, position: int, split: Split, chips: int) -> SplitPlan:
        return SplitPlan([split])

    def arguments_for_share(self, plan: SplitPlan, chips: int) -> dict[str, Any]:
        if (split := plan.operands[0]) is None:
            return {}
        return {"parts": (split.outer(shape_of(self.input)), split.units)}


class SplitComplexOp(HostOperandOp):
    """The real and the imaginary part of a torch tensor, on the host. ttnn has no complex dtype.

    %real, %imag = tt.split_complex(%z) : tensor<4xf32>, tensor<4xf32>
    """

    name = "tt.split_complex"
    calls_ttnn = False
    work = None

    input = Parameter("Value")

    def inferred_types(self) -> Sequence[Attribute]:
        require(dtype_of(self.input) == "complex<f32>", "needs a complex64 tensor")
        return [torch_type(shape_of(self.input), "f32")] * 2


class JoinComplexOp(HostOperandOp):
    """The complex torch tensor with these two parts, on the host.

    %z = tt.join_complex(%real, %imag) : tensor<4xcomplex<f32>>
    """

    name = "tt.join_complex"
    calls_ttnn = False
    work = None

    real = Parameter("Value")
    imag = Parameter("Value")

    def inferred_types(self) -> Sequence[Attribute]:
        are_parts = is_torch(self.real) and self.real.type == self.imag.type and dtype_of(self.real) == "f32"
        require(are_parts, "needs two float32 tensors of one shape")
        return [torch_type(shape_of(self.real), "complex<f32>")]
