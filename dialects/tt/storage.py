"""Ops that change where and how a tensor is stored, and leave its values alone."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.call import Parameter, require
from ttc.dialects.effects import CHECKS, Effects, fresh_results
from ttc.dialects.tensors import TORCH_DTYPES, Shape, shape_of, torch_type, verify_host_value
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.declaration import reshaped
from ttc.dialects.tt.interfaces.mesh import Signature, Split, SplitPlan
from ttc.dialects.tt.parameters import (
    Choice,
    operand,
    require_choice,
)
from ttc.dialects.tt.types import (
    INTERLEAVED,
    ON_DEVICE,
    TTNN_DTYPES,
    TTNN_LAYOUTS,
    DType,
    Layout,
    Memory,
    Spec,
    spec_of,
)


def _spec(shape: Shape, dtype: str, layout: str, memory: str) -> Spec:
    require_choice(dtype, list(DType))
    require_choice(layout, list(Layout))
    require_choice(memory, [Memory.HOST, *INTERLEAVED])
    return Spec(shape, DType(dtype), Layout(layout), Memory(memory))


def _require_parts(parts: Sequence[int], whole: Shape, share: Shape) -> None:
    fits = len(parts) == 2 and min(parts) > 0 and math.prod(whole) % math.prod(parts) == 0
    require(fits and share and min(share) > 0, f"cannot split {list(whole)} as {list(parts)} into {list(share)}")


class _TakesHostValues(TtOp):
    takes_memory_config = False

    def verify_operand(self, value: SSAValue) -> None:
        verify_host_value(value)


class FromTorchOp(_TakesHostValues):
    """Upload a torch tensor or a Python number, reshaped and cast on the way. An int64 outside int32 is an error.

        %t = tt.from_torch(%x, [2, 3], "bf16", "row_major") : !tt.tensor<2x3xbf16, row_major, dram>

    With `parts=[outer, units]` it is taken as [outer, units, -1], and each chip gets its share of the units. Where they
    do not divide, the last is repeated.
    """

    name = "tt.from_torch"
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
        """Whether it gives the whole of a tensor that depends on weights alone, with no change but a cast."""
        return not self.saturate and not self.parts and is_host_constant(self.input)

    def result_spec(self) -> Spec:
        if self.parts:
            _require_parts(self.parts, shape_of(self.input), self.shape)
            return _spec(self.shape, self.dtype, self.layout, self.memory)._replace(split=True)
        return _spec(reshaped(self.input, self.shape), self.dtype, self.layout, self.memory)

    @property
    def gives_either_layout(self) -> bool:
        """A constant needs no choice, since canonicalization gives each of its users an upload that suits it."""
        return self.memory != Memory.HOST and not self.is_constant

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        return [Memory.L1]

    def place_results(self, memory: Memory) -> None:
        self.set_literals(memory=memory)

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


class CheckIndicesOp(_TakesHostValues):
    """Stop unless each element of `input + offset` is in [low, high) or is `ignored`. No kernel checks its indices."""

    name = "tt.check_indices"

    input = Parameter("Value")
    low = Parameter("int")
    high = Parameter("int")
    ignored = Parameter("int?", None)
    offset = Parameter("Value?", None, keyword=True)

    def effects(self) -> Effects:
        return CHECKS

    def is_speculatable(self) -> bool:
        return False

    def inferred_types(self) -> Sequence[Attribute]:
        return []


class EmptyOp(TtOp):
    """Scratch space for an op that writes into one of its operands."""

    name = "tt.empty"
    takes_memory_config = False
    fixed_arguments = {"layout": "ttnn.TILE_LAYOUT", "device": "device"}

    shape = Parameter("int[]")
    dtype = Choice("str", keyword=True, spellings=TTNN_DTYPES)

    def effects(self) -> Effects:
        return fresh_results(self)

    def result_spec(self) -> Spec:
        return _spec(self.shape, self.dtype, Layout.TILE, Memory.DRAM)


class RandOp(_TakesHostValues):
    """Uniform numbers in [0, 1), which the seed alone decides."""

    name = "tt.rand"
    fixed_arguments = {"dtype": "ttnn.float32", "device": "device"}

    shape = Parameter("int[]")
    seed = Parameter("Value", keyword=True)

    def result_spec(self) -> Spec:
        return Spec(self.shape, DType.F32)


class TypecastOp(TtOp):
    """`%y = tt.typecast(%x, "f32")`."""

    name = "tt.typecast"
    keeps_layout = True
    may_pass_through = True

    input = operand(layout=None)
    dtype = Choice("str", spellings=TTNN_DTYPES)

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(dtype=DType(self.dtype))

    def dimension_labels(self) -> Signature:
        return self.splits_except()


class ToLayoutOp(TtOp):
    """`%y = tt.to_layout(%x, "row_major")`."""

    name = "tt.to_layout"
    only_moves = True
    may_pass_through = True

    input = operand(layout=None)
    layout = Choice("str", spellings=TTNN_LAYOUTS)

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(layout=Layout(self.layout))

    def preferred_layout(self, operand: SSAValue) -> Layout:
        """In its own layout, the op has nothing to do."""
        return Layout(self.layout)

    def inverse_arguments(self) -> dict[str, Any]:
        return {"layout": spec_of(self.input).layout}

    def dimension_labels(self) -> Signature:
        return self.splits_except()


class ToMemoryOp(TtOp):
    """Move a tensor to the host, DRAM or L1: `ttnn.from_device`, `to_device` or `to_memory_config`."""

    name = "tt.to_memory"
    takes_memory_config = False
    ttnn = "to_memory_config"
    only_moves = True
    may_pass_through = True

    input = operand(layout=None, memories=tuple(Memory))
    memory = Parameter("str")

    def result_spec(self) -> Spec:
        require_choice(self.memory, [Memory.HOST, *INTERLEAVED])
        return spec_of(self.input)._replace(memory=Memory(self.memory))

    def inverse_arguments(self) -> dict[str, Any]:
        return {"memory": spec_of(self.input).memory}

    def readable_memories(self, operand: SSAValue) -> set[Memory]:
        """The move was put here for an operand in DRAM, and with one in L1 it might have nothing to do."""
        return {Memory.DRAM}


class FillPaddingOp(TtOp):
    """Set the tile padding, in place.

    Other ops overwrite their operands' padding too, so the value lasts only until the next one runs.
    This op is therefore never shared or moved.
    """

    name = "tt.fill_padding"
    takes_memory_config = False
    ttnn = "fill_implicit_tile_padding"
    may_view = True

    input = operand(min_rank=2)
    value = Parameter("float")

    def effects(self) -> Effects:
        return fresh_results(self)


class DeallocateOp(TtOp):
    """Let go of a tensor, with Python's `del`. `ttnn.deallocate` takes longer, and would free its views too."""

    name = "tt.deallocate"
    takes_memory_config = False

    input = operand(dtypes=tuple(DType), layout=None, memories=ON_DEVICE)

    def inferred_types(self) -> Sequence[Attribute]:
        return []
