"""Ops that combine the elements along a dimension: reductions, softmax, the norms and the loss."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Attribute

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, rank_of, shape_of, with_size
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature, labels_from_the_end
from ttc.dialects.tt.parameters import (
    BF16_ONLY,
    FLOATS,
    NUMBERS,
    Role,
    operand,
    require_choice,
)
from ttc.dialects.tt.types import (
    DType,
    Layout,
    Memory,
    Spec,
    TensorType,
)


class ReductionOp(TtOp):
    """Reduce each of `dims` to size one. ttnn has exact int32 kernels, so integers never pass through a float.

    %y = tt.sum(%x, [-2]) : !tt.tensor<4x1x8xf32, tile, dram>
    """

    may_pass_through = True
    takes_compute_config = True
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


class SummingOp(ReductionOp):
    """A reduction that the chips of a mesh can do in parts."""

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


class ArgmaxOp(TtOp):
    """Where the largest element of each row stands: `%y = tt.argmax(%x, -1)`."""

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
    """Running totals along a dimension: `%y = tt.cumsum(%x, -1)`."""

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
    """Each row in order, and where its elements stood. For bfloat16, ttnn would give indices of 16 bits."""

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


class SoftmaxOp(TtOp):
    """`%y = tt.softmax(%x, -1)`. The kernel hides the padding by adding -inf to it, which does not hide +inf or NaN."""

    name = "tt.softmax"
    takes_compute_config = True
    fixed_arguments = {"numeric_stable": "True"}

    input = operand(dtypes=FLOATS, min_rank=2, padding=-math.inf)
    dim = Parameter("int")

    def result_shape(self) -> Shape:
        self.check_dims(self.dim)
        return shape_of(self.input)

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)


class SoftmaxGradientOp(TtOp):
    """The gradient of a softmax along the last dimension, from its result. Only a bfloat16 kernel exists."""

    name = "tt.softmax_backward"
    ttnn = "moreh_softmax_backward"
    takes_compute_config = True

    output = operand(dtypes=BF16_ONLY, min_rank=2, padding=0.0)
    gradient = operand(dtypes=BF16_ONLY, min_rank=2, padding=0.0)

    def result_shape(self) -> Shape:
        require(shape_of(self.gradient) == shape_of(self.output), "the gradient must have the output's shape")
        return shape_of(self.output)

    def dimension_labels(self) -> Signature:
        return self.splits_except(-1)


class NormOp(TtOp):
    """Normalise `input + residual_input_tensor` over the last dimension. ttnn's default `epsilon` is not PyTorch's.

    %y = tt.layer_norm(%x, weight=%w, bias=%b, epsilon=1.0e-05) : !tt.tensor<8x64xbf16, tile, dram>
    """

    takes_compute_config = True

    input = operand(dtypes=FLOATS)
    epsilon = Parameter("float", keyword=True)
    weight = operand("Tensor?", keyword=True, dtypes=FLOATS)
    bias = operand("Tensor?", keyword=True, dtypes=FLOATS)
    residual_input_tensor = operand("Tensor?", keyword=True, dtypes=FLOATS)

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        self.check_dims(-1)
        rows = filter(None, (self.weight, self.bias))
        require(all(shape_of(value) == shape[-1:] for value in rows), "weight and bias must be one row")
        require(shape_of(self.residual_input_tensor or self.input) == shape, "the residual must have the input's shape")
        return shape

    def dimension_labels(self) -> Signature:
        return self.splits_except(-1)


class LayerNormOp(NormOp):
    name = "tt.layer_norm"


class RmsNormOp(NormOp):
    name = "tt.rms_norm"


class NllLossOp(TtOp):
    """The loss of [N, C] scores: [1, N] for "none", else [1, 1]. "mean" writes its divisor to `divisor_tensor`."""

    name = "tt.nll_loss"
    ttnn = "moreh_nll_loss"
    takes_memory_config = False
    takes_compute_config = True

    input = operand(dtypes=BF16_ONLY, memories=(Memory.DRAM,))
    target = operand(role=Role.INDEX, dtypes=(DType.I32,), memories=(Memory.DRAM,))
    reduction = Parameter("str")
    weight_tensor = operand("Tensor?", keyword=True, dtypes=BF16_ONLY)
    divisor_tensor = operand("Tensor?", keyword=True, dtypes=BF16_ONLY)
    ignore_index = Parameter("int", keyword=True)

    def result_shape(self) -> Shape:
        require_choice(self.reduction, ("none", "mean", "sum"))
        require(rank_of(self.input) == 2, "the scores must have rank 2")
        batch, classes = shape_of(self.input)
        require(shape_of(self.target) == (batch,), "needs one target for each row")
        require(
            self.weight_tensor is None or shape_of(self.weight_tensor) == (classes,), "needs a weight for each class"
        )
        require((self.divisor_tensor is not None) == (self.reduction == "mean"), '"mean" alone takes a divisor_tensor')
        return (1, batch if self.reduction == "none" else 1)
