"""Ops that rearrange or select elements."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ttc.dialects.call import Parameter
from ttc.dialects.tensors import Shape, rank_of, shape_of, with_size
from ttc.dialects.tt.base import BF16_ONLY, INDICES, NUMBERS, Role, TtOp, operand, require, require_choice, reshaped
from ttc.dialects.tt.types import TILE_SIZE, Layout, Memory, Spec, spec_of


class MovementOp(TtOp):
    only_moves = True


class ReshapeOp(MovementOp):
    name = "tt.reshape"
    takes_memory_config = False
    may_view = True

    input = operand(layout=None)
    shape = Parameter("int[]")

    @property
    def is_view(self) -> bool:
        return spec_of(self.result).is_view_of(spec_of(self.input))

    def result_shape(self) -> Shape:
        return reshaped(self.input, self.shape)


class PermuteOp(MovementOp):
    name = "tt.permute"
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    dims = Parameter("int[]")

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(sorted(self.dims) == list(range(len(shape))), "dims must name each dimension once")
        return tuple(shape[dim] for dim in self.dims)


class SliceOp(MovementOp):
    name = "tt.slice"
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    starts = Parameter("int[]")
    ends = Parameter("int[]")
    steps = Parameter("int[]")

    @property
    def buffered_row(self) -> int:
        if any(step > 1 for step in self.steps):
            return shape_of(self.input)[-1]
        return shape_of(self.result)[-1] if any(start % TILE_SIZE for start in self.starts[-1:]) else 0

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(self.starts) == len(self.ends) == len(self.steps) == len(shape), "needs bounds for each dimension")
        bounds = list(zip(self.starts, self.ends, self.steps, shape, strict=True))
        inside = all(0 <= start < end <= size and step > 0 for start, end, step, size in bounds)
        require(inside, "the bounds must select something inside the tensor")
        return tuple(len(range(start, end, step)) for start, end, step, _ in bounds)


class NarrowOp(MovementOp):
    """`length` elements along `dim`, from a `start` that is known only at run time and may count from the end."""

    name = "tt.narrow"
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


class ConcatOp(MovementOp):
    name = "tt.concat"
    may_pass_through = True

    inputs = operand("Tensor[]", dtypes=NUMBERS)
    dim = Parameter("int")

    @property
    def buffered_row(self) -> int:
        return shape_of(self.result)[-1] if self.dim == -2 else 0

    def result_shape(self) -> Shape:
        require(self.inputs, "needs at least one tensor")
        self.check_dims(self.dim)
        shapes = [shape_of(value) for value in self.inputs]
        alike = len(set(map(len, shapes))) == 1 and len({with_size(shape, self.dim, 0) for shape in shapes}) == 1
        require(alike, "the tensors may differ only along `dim`")
        return with_size(shapes[0], self.dim, sum(shape[self.dim] for shape in shapes))


class RepeatOp(MovementOp):
    name = "tt.repeat"
    may_pass_through = True

    input = operand(layout=None, dtypes=NUMBERS)
    repeats = Parameter("int[]")

    @property
    def buffered_row(self) -> int:
        return shape_of(self.result)[-1] if any(count > 1 for count in self.repeats[:-1]) else 0

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(
            len(self.repeats) == len(shape) and min(self.repeats, default=1) > 0, "needs a count for each dimension"
        )
        return tuple(size * count for size, count in zip(shape, self.repeats, strict=True))


class PadOp(MovementOp):
    """Add zeros before and after each of the last dimensions. In tiles, ttnn cannot pad before."""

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
        return ((0, 0),) * (rank_of(self.input) - len(self.padding)) + tuple(self.padding)

    def result_shape(self) -> Shape:
        require(len(self.padding) <= min(3, rank_of(self.input)), "pads at most the last three dimensions")
        require(all(len(pair) == 2 and min(pair) >= 0 for pair in self.padding), "needs pairs of amounts")
        return tuple(size + sum(pair) for size, pair in zip(shape_of(self.input), self.full_padding, strict=True))


class GatherOp(MovementOp):
    name = "tt.gather"

    input = operand(dtypes=NUMBERS, min_rank=2)
    dim = Parameter("int")
    index = operand(role=Role.INDEX, dtypes=INDICES, min_rank=2)

    def result_shape(self) -> Shape:
        self.check_dims(self.dim)
        shape, wanted = shape_of(self.input), shape_of(self.index)
        require(len(shape) == len(wanted), "the index must have the input's rank")
        fits = all(a <= b for a, b in zip(with_size(wanted, self.dim, 0), shape, strict=True))
        require(fits, "the index may exceed the input only along `dim`")
        return wanted


class ScatterOp(MovementOp):
    """`input`, with each element of `source` put where `index` says along `dim`. In tiles, float32 is refused.

    Elements for one place are combined by `reduce`. Without that, the last stays.
    """

    name = "tt.scatter"

    input = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR, min_rank=2)
    dim = Parameter("int")
    index = operand(role=Role.INDEX, dtypes=INDICES, layout=Layout.ROW_MAJOR, min_rank=2)
    source = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR, min_rank=2)
    reduce = Parameter("str?", None, keyword=True)

    def result_shape(self) -> Shape:
        require_choice(self.reduce or "add", ("add", "multiply"))
        self.check_dims(self.dim)
        shape, written = shape_of(self.input), shape_of(self.index)
        require(written == shape_of(self.source), "the index and the source must have one shape")
        alike = len(shape) == len(written) and with_size(shape, self.dim, 0) == with_size(written, self.dim, 0)
        require(alike, "the index may differ from the input only along `dim`")
        return shape


class EmbeddingOp(MovementOp):
    """Rows of `table`. Only a bfloat16 kernel exists, and its reads are aligned for operands in DRAM."""

    name = "tt.embedding"
    fixed_arguments = {"layout": "ttnn.TILE_LAYOUT"}

    index = operand(
        role=Role.INDEX, dtypes=INDICES, layout=Layout.ROW_MAJOR, memories=(Memory.DRAM,), min_rank=2, max_rank=2
    )
    table = operand(dtypes=BF16_ONLY, layout=Layout.ROW_MAJOR, memories=(Memory.DRAM,))

    @property
    def inner_rank(self) -> int:
        return 1

    def result_shape(self) -> Shape:
        require(rank_of(self.table) == 2, "the table must have rank 2")
        return (*shape_of(self.index), shape_of(self.table)[1])

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(layout=Layout.TILE)
