"""Ops that combine or compare the elements along a dimension: reductions, running totals and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Attribute

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, shape_of, with_size
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature, labels_from_the_end
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import (
    FLOATS,
    NUMBERS,
    operand,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.rates import function_time
from ttc.dialects.tt.timing.streams import stream_time
from ttc.dialects.tt.types import (
    TILE_SIZE,
    DType,
    Layout,
    Spec,
    TensorType,
)


class ReductionOp(TtOp):
    """Reduce each of `dims` to size one. ttnn has exact int32 kernels, so integers never pass through a float.

    %y = tt.sum(%x, [-2]) : !tt.tensor<4x1x8xf32, tile, dram>
    """

    may_pass_through = True
    takes_compute_config = True
    work = "norm"
    fixed_arguments = {"keepdim": "True"}

    input = operand(dtypes=NUMBERS)
    dims = Parameter("int[]")

    def result_shape(self) -> Shape:
        require(self.dims, "needs a dimension")
        self.check_dims(*self.dims)
        shape = shape_of(self.input)
        return tuple(1 if dim - len(shape) in self.dims else size for dim, size in enumerate(shape))

    def dimension_labels(self) -> Signature:
        return self.splits_except(*(dim for dim in self.dims if shape_of(self.input)[dim] > 1))

    def time(self, run: Run, target: Target) -> float:
        """A core takes whole rows of tiles only if the rows are reduced. Otherwise ttnn deals out all the tiles."""
        if -1 not in self.dims:
            (x,) = run.operands
            run = run._replace(operands=(x._replace(shape=(math.prod(x.tiles) * TILE_SIZE, TILE_SIZE)),))
        return super().time(run, target)


class SummingOp(ReductionOp):
    """A sum or a mean, which the chips of a mesh can compute in parts and then add up."""

    def dimension_labels(self) -> Signature:
        return super().dimension_labels()._replace(operands=[labels_from_the_end(self.input)])


class SumOp(SummingOp):
    name = "tt.sum"


class MaxOp(ReductionOp):
    name = "tt.max"


class MinOp(ReductionOp):
    name = "tt.min"


class MeanOp(SummingOp):
    name = "tt.mean"
    averages = True

    input = operand(dtypes=FLOATS)


class VarOp(TtOp):
    """The mean of each row's squared deviations. It is no `ReductionOp`, since it cannot be taken in steps.

    %y = tt.var(%x, -1) : !tt.tensor<4x1xbf16, tile, dram>
    """

    name = "tt.var"
    takes_compute_config = True
    fixed_arguments = {"keepdim": "True", "correction": "False"}

    input = operand(dtypes=FLOATS, min_rank=2)
    dim = Parameter("int")

    def result_shape(self) -> Shape:
        require(self.dim == -1, "works on the last dimension")
        self.check_dims(self.dim)
        return with_size(shape_of(self.input), -1, 1)

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)

    def time(self, run: Run, target: Target) -> float:
        """No time is published. The vector unit does the sums, so it is taken to be as slow as a function."""
        return stream_time("norm", run.tensors, target, function_time(["var"], target))


class ArgmaxOp(TtOp):
    """The index of the largest element of each row.

    %y = tt.argmax(%x, -1) : !tt.tensor<4x1xui32, row_major, dram>
    """

    name = "tt.argmax"
    fixed_arguments = {"keepdim": "True"}

    input = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR)
    dim = Parameter("int")

    def result_spec(self) -> Spec:
        require(self.dim == -1, "works on the last dimension")
        self.check_dims(self.dim)
        return super().result_spec()._replace(shape=with_size(shape_of(self.input), -1, 1), dtype=DType.U32)

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)


class CumulativeOp(TtOp):
    """Running sums or products along `dim`.

    %y = tt.cumsum(%x, -1) : !tt.tensor<4x8xf32, tile, dram>
    """

    may_pass_through = True

    input = operand(dtypes=NUMBERS, min_rank=2, max_rank=5)
    dim = Parameter("int")

    def result_shape(self) -> Shape:
        self.check_dims(self.dim)
        return shape_of(self.input)

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)


class CumsumOp(CumulativeOp):
    name = "tt.cumsum"


class CumprodOp(CumulativeOp):
    name = "tt.cumprod"


class SortOp(TtOp):
    """A stable sort of each row, and the index that each element had.

        %y, %index = tt.sort(%x) : !tt.tensor<4x8xf32, tile, dram>, !tt.tensor<4x8xui32, tile, dram>

    It takes only float32, since for bfloat16 ttnn would give indices of 16 bits.
    """

    name = "tt.sort"
    fixed_arguments = {"stable": "True"}

    input = operand(dtypes=(DType.F32,), min_rank=2, max_rank=4)
    descending = Parameter("bool", False, keyword=True)

    @property
    def inner_rank(self) -> int:
        return 1

    def inferred_types(self) -> Sequence[Attribute]:
        spec = self.result_spec()
        return [TensorType(spec), TensorType(spec._replace(dtype=DType.U32))]

    def dimension_labels(self) -> Signature:
        return self.splits_except(-1)
