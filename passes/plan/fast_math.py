"""tt-use-fast-math and tt-compress-activations: what `fast_math` gives up of the accuracy, for speed."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.control import block_of
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.analysis.sensitivity import smallest_convolutions

_GELUS = ("gelu", "gelu_tanh")


def _calls(module: ModuleOp) -> list[tt.TtOp]:
    return [op for op in module.walk() if isinstance(op, tt.TtOp)]


def _is_plain_product(value: object) -> bool:
    product = producer(value, tt.ProductOp)
    return product is not None and not isinstance(product, tt.PointwiseOp) and not product.arguments.get("activation")


def _approximate_gelu(op: tt.TtOp) -> None:
    """Only one that reads a product's result: fused into the product, alone, or fused into the op after it."""
    if isinstance(op, tt.LinearOp) and not isinstance(op, tt.PointwiseOp) and op.activation in _GELUS:
        op.set_literals(activation="gelu_fast")
    elif isinstance(op, tt.GeluOp) and _is_plain_product(op.input):
        op.set_literals(variant="FastLut")
    elif isinstance(op, tt.ArithmeticOp):
        for value, name in ((op.lhs, "input_tensor_a_activations"), (op.rhs, "input_tensor_b_activations")):
            activations = op.argument(name)
            if activations and activations[0] in _GELUS and _is_plain_product(value):
                op.set_literals(**{name: ("gelu_fast", *activations[1:])})


@dataclass(frozen=True)
class UseFastMath(ModulePass):
    """Let products and convolutions multiply in fewer passes and keep 16-bit sums, and approximate a product's GELU.

    A convolution's results are often small, and there the approximation is off by a large share. The smallest
    convolutions stay exact altogether.
    """

    name = "tt-use-fast-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        exact = smallest_convolutions(op)
        for call in _calls(op):
            if call.takes_fast_math and call not in exact:
                call.set_literals(fast_math=True)
            _approximate_gelu(call)


def _reads_bfloat8(op: Operation, value: SSAValue) -> bool:
    """Whether the op can read `value` as bfloat8, without forcing that on a user that cannot."""
    if not isinstance(op, tt.TtOp) or op.parent is not block_of(value) or op.overwritable:
        return False
    if not all(tt.DType.BF8 in needs.dtypes for needs, x in op.tensors() if x is value):
        return False
    if isinstance(op, tt.AttentionOp):  # It needs query, key and value alike.
        return len({x.owner for x in op.operands[:3]}) == 1 and _can_compress(op.result)
    if isinstance(op, tt.ArithmeticOp):  # A broadcast, or an activation of an operand, takes another kernel.
        return shape_of(value) == shape_of(op.result) and op.all_activations == op.activations
    if isinstance(op, tt.ReshapeOp) and not op.is_view:
        return False
    return op.takes_result_dtype or all(map(_can_compress, op.results))


def _can_compress(value: SSAValue) -> bool:
    """Its rows must fill their tiles, since padding would share an exponent with the last elements."""
    spec = tt.spec_of(value)
    fits = spec.dtype == tt.DType.BF16 and spec.layout == tt.Layout.TILE and spec.shape[-1:] == spec.padded_shape[-1:]
    return fits and all(_reads_bfloat8(use.operation, value) for use in value.uses)


@dataclass(frozen=True)
class CompressActivations(ModulePass):
    """Keep as bfloat8 what products and convolutions pass to each other, directly or through sums.

    Whatever a norm or a softmax reads stays as it is, and so does a transformer's residual stream.
    """

    name = "tt-compress-activations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = _calls(op)
        writers = {call for call in calls if call.takes_result_dtype and _can_compress(call.result)}
        for call in calls:
            reads = any(dtype_of(x) == tt.DType.BF8 for _, x in call.tensors())
            if call in writers and (reads or call.takes_fast_math):
                call.set_literals(result_dtype=tt.DType.BF8)
            elif not reads:
                continue
            elif call.takes_result_dtype and dtype_of(call.result) == tt.DType.BF16:
                call.set_literals(result_dtype=tt.DType.BF16)
            for result, inferred in zip(call.results, call.inferred_types(), strict=True):
                if result.type != inferred:
                    Rewriter.replace_value_with_new_type(result, inferred)
