"""Ops that change how a ttnn tensor is stored: its dtype, layout, memory or tile padding, and when it is freed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter
from ttc.dialects.effects import Effects, fresh_results
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.declaration import named_place
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import INDICES, NUMBERS, Choice, Operand, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.streams import move_time, stream_time
from ttc.dialects.tt.types import (
    INTERLEAVED,
    ON_DEVICE,
    TILE_SIZE,
    TTNN_DTYPES,
    TTNN_LAYOUTS,
    DType,
    Layout,
    Memory,
    Place,
    Spec,
    spec_of,
)


class TypecastOp(TtOp):
    """Convert each element to `dtype`.

    %y = tt.typecast(%x, "bf16") : !tt.tensor<4x8xbf16, tile, dram>
    """

    name = "tt.typecast"
    work = "elementwise"
    keeps_layout = True
    may_pass_through = True

    input = operand(dtypes=(*NUMBERS, *INDICES, DType.BF8, DType.U8), layout=None)
    dtype = Choice("str", spellings=TTNN_DTYPES)

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(dtype=DType(self.dtype))

    def dimension_labels(self) -> Signature:
        return self.splits_except()


class ToLayoutOp(TtOp):
    """Store the same elements in tiles, or in rows.

    %y = tt.to_layout(%x, "row_major") : !tt.tensor<4x8xf32, row_major, dram>
    """

    name = "tt.to_layout"
    work = "layout"
    only_moves = True
    may_pass_through = True

    input = operand(dtypes=(*NUMBERS, *INDICES, DType.U16), layout=None)
    layout = Choice("str", spellings=TTNN_LAYOUTS)

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(layout=Layout(self.layout))

    def preferred_layout(self, operand: SSAValue) -> Layout:
        """If the operand already has the result's layout, the op has nothing to do."""
        return Layout(self.layout)

    def inverse_arguments(self) -> dict[str, Any]:
        return {"layout": spec_of(self.input).layout}

    def dimension_labels(self) -> Signature:
        return self.splits_except()


class ToMemoryOp(TtOp):
    """Move a tensor to the host, DRAM, L1 or shards: `ttnn.from_device`, `to_device` or `to_memory_config`.

    %y = tt.to_memory(%x, "l1") : !tt.tensor<4x8xf32, tile, l1>
    """

    name = "tt.to_memory"
    takes_memory_config = False
    ttnn = "to_memory_config"
    only_moves = only_changes_place = True
    may_pass_through = True

    input = operand(dtypes=tuple(DType), layout=None, memories=tuple(Memory))
    memory = Parameter("str")

    def result_spec(self) -> Spec:
        return spec_of(self.input).at(named_place(self.memory, [Memory.HOST, *INTERLEAVED]))

    @property
    def enters_shards(self) -> bool:
        """Whether it fills stated shards in L1. Such a move stays beside the op that it serves, until the plan."""
        result = spec_of(self.result)
        return result.is_sharded and result.shards is not None

    def effects(self) -> Effects:
        return fresh_results(self) if self.enters_shards else super().effects()

    def inverse_arguments(self) -> dict[str, Any] | None:
        return None if spec_of(self.input).shards else {"memory": str(spec_of(self.input).place)}

    def readable_memories(self, operand: SSAValue) -> set[Memory]:
        """Keep the memory plan from putting the operand in L1, where the move might have nothing to do."""
        return {Memory.DRAM}

    def reading_place(self, needs: Operand, value: SSAValue, place: Place, arguments: Mapping[str, Any]) -> Place:
        return place

    def time(self, run: Run, target: Target) -> float:
        before, after = run.tensors
        return 0 if Memory.HOST in (before.memory, after.memory) else move_time(before, after, target)


class FillPaddingOp(TtOp):
    """Set the elements that fill up the last tiles to `value`, in place.

        %y = tt.fill_padding(%x, 0.0) : !tt.tensor<4x8xf32, tile, dram>

    Other ops overwrite their operands' padding too, so the value lasts only until the next one runs. This op is
    therefore never shared or moved.
    """

    name = "tt.fill_padding"
    takes_memory_config = False
    ttnn = "fill_implicit_tile_padding"
    may_view = True

    input = operand(min_rank=2)
    value = Parameter("float")

    def effects(self) -> Effects:
        return fresh_results(self)

    def time(self, run: Run, target: Target) -> float:
        """Taken as elementwise work on the tiles at the edges."""
        (x,), (rows, columns) = run.operands, run.operands[0].tiles
        edges = math.prod(x.shape[:-2]) * columns * bool(x.shape[-2] % TILE_SIZE) + rows * bool(x.shape[-1] % TILE_SIZE)
        return stream_time("elementwise", [x._replace(shape=(TILE_SIZE, TILE_SIZE * max(edges, 1)))] * 2, target)


class DeallocateOp(TtOp):
    """Drop the reference to a tensor, so that ttnn frees its buffer once no view needs it.

        tt.deallocate(%x)

    It is emitted as Python's `del`. `ttnn.deallocate` takes longer, and would free the views too.
    """

    name = "tt.deallocate"
    calls_ttnn = False
    work = None
    takes_memory_config = False

    input = operand(dtypes=tuple(DType), layout=None, memories=ON_DEVICE)

    def inferred_types(self) -> Sequence[Attribute]:
        return []

    def reading_place(self, needs: Operand, value: SSAValue, place: Place, arguments: Mapping[str, Any]) -> Place:
        return place
