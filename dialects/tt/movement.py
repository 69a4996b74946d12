"""Ops that rearrange, cut, join or pad tensors."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, inverse_permutation, rank_of, shape_of, with_size
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.declaration import reshaped
from ttc.dialects.tt.interfaces.mesh import Signature, Split, SplitPlan
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import (
    NUMBERS,
    Choice,
    Operand,
    operand,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.streams import stream_time
from ttc.dialects.tt.types import (
    TILE_SIZE,
    TTNN_LAYOUTS,
    DType,
    Layout,
    Memory,
    spec_of,
    whole_tiles,
)

_DRAM_ALIGNMENT = 64  # In bytes, on Blackhole. Wormhole's divides it.


class MovementOp(TtOp):
    """An op that does no arithmetic: each element of its result is one of an operand's, or zero."""

    only_moves = True

    def resized_dims(self, other: SSAValue) -> list[int]:
        """The dimensions, counted from the end, in which `other` differs from the first operand."""
        return [dim for dim in range(-rank_of(other), 0) if shape_of(self.operands[0])[dim] != shape_of(other)[dim]]

    def time(self, run: Run, target: Target) -> float:
        if not self.goes_through_rows or run.results[0].layout != Layout.TILE:
            return super().time(run, target)
        pairs = [(x, x._replace(layout=Layout.ROW_MAJOR)) for x in run.tensors]
        converting = sum(stream_time("layout", pair, target) for pair in pairs)
        return converting + stream_time("shuffle", [rows for _, rows in pairs], target)


class ReshapeOp(MovementOp):
    """The same elements in another shape. It is a view if it keeps the rows and their tile padding.

    %y = tt.reshape(%x, [6, 32]) : !tt.tensor<6x32xf32, tile, dram>
    """

    name = "tt.reshape"
    keeps_layout = True
    takes_memory_config = False
    may_view = True

    input = operand(layout=None, dtypes=tuple(dtype for dtype in DType if dtype != DType.BF4))
    shape = Parameter("int[]")

    @property
    def is_view(self) -> bool:
        return spec_of(self.result).is_view_of(spec_of(self.input))

    def result_shape(self) -> Shape:
        return reshaped(self.input, self.shape)

    def time(self, run: Run, target: Target) -> float:
        return 0 if self.is_view else super().time(run, target)

    def moves_data_in(self, layout: Layout) -> bool:
        before, after = (spec_of(value)._replace(layout=layout) for value in (self.input, self.result))
        return not before.is_view_of(after)

    def inverse_arguments(self) -> dict[str, Any]:
        return {"shape": shape_of(self.input)}

    def plan_split(self, position: int, split: Split, chips: int) -> SplitPlan | None:
        result = split.reshaped(shape_of(self.input), self.shape)
        return SplitPlan([split], result) if result else None

    def arguments_for_share(self, plan: SplitPlan, chips: int) -> dict[str, Any]:
        return {"shape": plan.result.local(self.shape, chips)} if plan.result else {}


class PermuteOp(MovementOp):
    """Dimension `i` of the result is dimension `dims[i]` of the input.

    %y = tt.permute(%x, [0, 2, 1]) : !tt.tensor<2x32x3xf32, tile, dram>
    """

    name = "tt.permute"
    keeps_layout = True
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    dims = Parameter("int[]")

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(sorted(self.dims) == list(range(len(shape))), "dims must name each dimension once")
        return tuple(shape[dim] for dim in self.dims)

    def inverse_arguments(self) -> dict[str, Any]:
        return {"dims": inverse_permutation(self.dims)}

    def dimension_labels(self) -> Signature:
        return Signature([tuple(range(len(self.dims)))], self.dims)


class SliceOp(MovementOp):
    """`input[start:end:step]` in each dimension. This one is `x[0:4, 2:8:2]`:

    %y = tt.slice(%x, [0, 2], [4, 8], [1, 2]) : !tt.tensor<4x3xf32, tile, dram>
    """

    name = "tt.slice"
    keeps_layout = True
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    starts = Parameter("int[]")
    ends = Parameter("int[]")
    steps = Parameter("int[]")

    @property
    def buffered_row(self) -> int:
        if any(step > 1 for step in self.steps):
            return shape_of(self.input)[-1]
        starts_inside_a_tile = self.starts and self.starts[-1] % TILE_SIZE != 0
        return shape_of(self.result)[-1] if starts_inside_a_tile else 0

    @property
    def goes_through_rows(self) -> bool:
        return any(step > 1 for step in self.steps) or any(start % TILE_SIZE for start in self.starts[-2:])

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(self.starts) == len(self.ends) == len(self.steps) == len(shape), "needs bounds for each dimension")
        bounds = list(zip(self.starts, self.ends, self.steps, shape, strict=True))
        inside = all(0 <= start < end <= size and step > 0 for start, end, step, size in bounds)
        require(inside, "the bounds must select something inside the tensor")
        return tuple(len(range(start, end, step)) for start, end, step, _ in bounds)

    def dimension_labels(self) -> Signature:
        return self.splits_except(*self.resized_dims(self.result))

    def arguments_for_share(self, plan: SplitPlan, chips: int) -> dict[str, Any]:
        if (split := plan.operands[0]) is None:
            return {}
        return {"ends": with_size(self.ends, split.dim, split.share(shape_of(self.input)[split.dim], chips))}


class NarrowOp(MovementOp):
    """`length` elements along `dim`, from a `start` that is known only at run time and may count from the end.

    %y = tt.narrow(%x, -2, %start, 1) : !tt.tensor<1x8xf32, tile, dram>
    """

    name = "tt.narrow"
    keeps_layout = True
    takes_memory_config = False
    ttnn = "slice"
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    dim = Parameter("int")
    start = Parameter("int")
    length = Parameter("int")

    @property
    def buffered_row(self) -> int:
        return self.length if self.dim == -1 else 0

    def is_speculatable(self) -> bool:
        return False

    def verify_operand(self, value: SSAValue) -> None:
        if value is not self.start:
            super().verify_operand(value)

    def result_shape(self) -> Shape:
        self.check_dims(self.dim)
        require(0 < self.length <= shape_of(self.input)[self.dim], "the length must fit the tensor")
        return with_size(shape_of(self.input), self.dim, self.length)

    @property
    def memory_source(self) -> SSAValue:
        return self.operands[0]

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)


class ExtendRowsOp(MovementOp):
    """A view in which the zeros that fill up each matrix's last row of tiles count as rows.

    %y = tt.extend_rows(%x) : !tt.tensor<2x64x8xf32, tile, dram>
    """

    name = "tt.extend_rows"
    ttnn = "reshape"
    work = None
    takes_memory_config = False
    may_view = True

    input = operand(dtypes=NUMBERS, min_rank=2, padding=0.0, padded_dim=-2)

    def result_shape(self) -> Shape:
        require(rank_of(self.input) >= 2, "needs at least two dimensions")
        return with_size(shape_of(self.input), -2, whole_tiles(shape_of(self.input)[-2]))


class ConcatOp(MovementOp):
    """Join tensors along `dim`.

    %z = tt.concat([%x, %y], -1) : !tt.tensor<4x16xf32, tile, dram>
    """

    name = "tt.concat"
    keeps_layout = True
    layout_setting = "layout"
    may_pass_through = True

    inputs = operand("Tensor[]", dtypes=NUMBERS)
    dim = Parameter("int")
    layout = Choice("str", Layout.TILE.value, keyword=True, spellings=TTNN_LAYOUTS)  # Of the tensors and the result.

    def tensors(self) -> Iterator[tuple[Operand, SSAValue]]:
        is_tiled = self.layout == Layout.TILE
        return ((x if is_tiled else replace(x, layout=Layout.ROW_MAJOR), value) for x, value in super().tensors())

    @property
    def gives_either_layout(self) -> bool:
        """ttnn joins rows side by side only by transposing them."""
        return bool(self.dim != -1)

    @property
    def goes_through_rows(self) -> bool:
        return self.dim == -2 and any(shape_of(x)[-2] % TILE_SIZE for x in self.inputs)

    @property
    def buffered_row(self) -> int:
        return shape_of(self.result)[-1] if self.dim == -2 else 0

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        """Rows from both memories are misread on their way to L1, unless they are aligned as DRAM wants them."""
        row = spec_of(self.result)._replace(shape=shape_of(self.result)[-1:])
        is_misaligned = self.layout == Layout.ROW_MAJOR and row.nbytes % _DRAM_ALIGNMENT
        return [] if is_misaligned else super().writable_l1(operand_shards)

    def result_shape(self) -> Shape:
        require(self.inputs, "needs at least one tensor")
        self.check_dims(self.dim)
        shapes = [shape_of(value) for value in self.inputs]
        alike = len(set(map(len, shapes))) == 1 and len({with_size(shape, self.dim, 0) for shape in shapes}) == 1
        require(alike, "the tensors may differ only along `dim`")
        return with_size(shapes[0], self.dim, sum(shape[self.dim] for shape in shapes))

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)


class RepeatOp(MovementOp):
    """Repeat the whole tensor along each dimension, as `torch.Tensor.repeat` does.

    %y = tt.repeat(%x, [4, 1]) : !tt.tensor<16x8xf32, tile, dram>
    """

    name = "tt.repeat"
    keeps_layout = True
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    repeats = Parameter("int[]")

    @property
    def buffered_row(self) -> int:
        return shape_of(self.result)[-1] if any(count > 1 for count in self.repeats[:-1]) else 0

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        positive = all(count > 0 for count in self.repeats)
        require(len(self.repeats) == len(shape) and positive, "needs a count for each dimension")
        return tuple(size * count for size, count in zip(shape, self.repeats, strict=True))

    def dimension_labels(self) -> Signature:
        return self.splits_except(*self.resized_dims(self.result))

    def broadcast_operand(self, dim: int) -> SSAValue | None:
        return self.operands[0] if shape_of(self.input)[dim] == 1 else None


class UpsampleOp(MovementOp):
    """Repeat each pixel of [batch, height, width, channels] images, by a factor for the height and one for the width.

    %y = tt.upsample(%x, [2, 3]) : !tt.tensor<1x8x12x5xbf16, row_major, dram>
    """

    name = "tt.upsample"

    input = operand(layout=Layout.ROW_MAJOR, dtypes=NUMBERS)
    scale_factor = Parameter("int[]")

    def result_shape(self) -> Shape:
        require(rank_of(self.input) == 4, "needs images of [batch, height, width, channels]")
        require(len(self.scale_factor) == 2 and min(self.scale_factor) > 0, "needs two factors above zero")
        batch, height, width, channels = shape_of(self.input)
        return (batch, height * self.scale_factor[0], width * self.scale_factor[1], channels)

    def dimension_labels(self) -> Signature:
        return self.splits_except(-3, -2)


class PadOp(MovementOp):
    """Add zeros before and after each of the last dimensions. In tiles, ttnn cannot pad before (tt-metal#10987).

        %y = tt.pad(%x, [[1, 0], [0, 2]]) : !tt.tensor<5x10xf32, row_major, dram>

    Above rank 4, the result is reported to have the wrong shape (tt-metal#38144).
    """

    name = "tt.pad"
    may_pass_through = True

    input = operand(layout=Layout.ROW_MAJOR, dtypes=NUMBERS, max_rank=4)
    padding = Parameter("int[][]")

    @property
    def buffered_row(self) -> int:
        return shape_of(self.result)[-1] if self.padding else 0

    @property
    def inner_rank(self) -> int:
        return len(self.padding)

    @property
    def full_padding(self) -> tuple[tuple[int, int], ...]:
        """`padding`, with a pair for every dimension."""
        return ((0, 0),) * (rank_of(self.input) - len(self.padding)) + tuple(self.padding)

    def result_shape(self) -> Shape:
        require(len(self.padding) <= min(3, rank_of(self.input)), "pads at most the last three dimensions")
        require(all(len(pair) == 2 and min(pair) >= 0 for pair in self.padding), "needs pairs of amounts")
        return tuple(size + sum(pair) for size, pair in zip(shape_of(self.input), self.full_padding, strict=True))

    def dimension_labels(self) -> Signature:
        return self.splits_except(*self.resized_dims(self.result))
