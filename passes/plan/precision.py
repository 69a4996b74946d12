"""tt-compress-weights and tt-compress-feed-forward: keep weights as block floats."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.call import producer
from ttc.dialects.forms import Form, Role
from ttc.dialects.module import functions
from ttc.dialects.tensors import shape_of
from ttc.passes.analysis.sensitivity import smallest_convolutions
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules, folds, rewrite

_BY_ELEMENT = (tt.ElementwiseOp, tt.TypecastOp)

feed_forward_rules = Rules()


def _constant_upload(value: SSAValue) -> tt.FromTorchOp | None:
    upload = producer(value, tt.FromTorchOp)
    return upload if upload and upload.dtype == tt.DType.BF16 and is_host_constant(upload.input) else None


def _with_weight_as(b: Builder, op: tt.ProductOp, dtype: tt.DType) -> SSAValue | None:
    needs, weight = list(op.tensors())[1]  # The right-hand factor.
    if (upload := _constant_upload(weight)) is None:
        return None
    return b.copy(op, **{needs.name: b.copy(upload, dtype=dtype).result}).result


def _is_only_a_right_factor(value: SSAValue) -> bool:
    """Whether each user takes the value, or a view of it, as a product's right-hand factor."""
    for use in value.uses:
        user = use.operation
        if isinstance(user, tt.ReshapeOp) and user.is_view:
            if not _is_only_a_right_factor(user.result):
                return False
        elif not isinstance(user, tt.ProductOp) or use.index != 1:
            return False
    return True


def _retype(value: SSAValue, dtype: tt.DType) -> None:
    value = Rewriter.replace_value_with_new_type(value, tt.TensorType(tt.spec_of(value)._replace(dtype=dtype)))
    for use in list(value.uses):
        if isinstance(use.operation, tt.ReshapeOp):
            _retype(use.operation.result, dtype)


def _compress_frozen_arguments(function: FuncOp) -> None:
    """The frozen weights of a module on the device. Both directions of a linear then read one block float."""
    for argument, attributes in zip(function.args, function.arg_attrs or (), strict=False):
        is_frozen = Form.of(attributes.data).role == Role.FROZEN_MATRIX and tt.is_ttnn(argument)
        if is_frozen and tt.spec_of(argument).dtype == tt.DType.BF16 and _is_only_a_right_factor(argument):
            _retype(argument, tt.DType.BF8)
    function.update_function_type()


@dataclass(frozen=True)
class CompressWeights(ModulePass):
    """Keep the weights of matrix products and of all but the smallest convolutions as bfloat8."""

    name = "tt-compress-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """A convolution only notes the dtype: its weights are cast after they have been prepared."""
        exact, rules = smallest_convolutions(op), Rules()

        @rules.on(tt.ProductOp)
        def compress(b: Builder, product: tt.ProductOp) -> SSAValue | None:
            return None if product in exact else _with_weight_as(b, product, tt.DType.BF8)

        rewrite(ctx, op, rules, patterns_of=folds)
        for function in functions(op).values():
            _compress_frozen_arguments(function)
        for conv in op.walk():
            if isinstance(conv, tt.ConvolutionOp) and conv not in exact and _constant_upload(conv.weight_tensor):
                conv.set_literals(weights_dtype=conv.weights_dtype or tt.DType.BF8)


def _opens_feed_forward(op: tt.ProductOp) -> bool:
    """Whether it widens the rows, and they only go through an activation or a gate to products that narrow them again.

    Stacked experts are wide together, so each may be narrow.
    """
    width, hidden = shape_of(op.operands[1])[-2:]
    if isinstance(op, tt.PointwiseOp) or (hidden <= width and not op.is_batched):
        return False
    is_activated, is_closed = bool(op.arguments.get("activation")), False
    values, seen = [op.result], set()
    while values:
        for use in values.pop().uses:
            user = use.operation
            if isinstance(user, tt.ProductOp):
                if use.index != 0 or not _constant_upload(user.operands[1]) or shape_of(user.result)[-1] != width:
                    return False
                is_closed = True
            elif not isinstance(user, tt.TtOp) or not (user.only_moves or isinstance(user, _BY_ELEMENT)):
                return False
            elif user not in seen:
                seen.add(user)
                values += user.results
                is_activated |= isinstance(user, tt.ElementwiseOp)
    return is_activated and is_closed


@feed_forward_rules.on(tt.ProductOp)
def widening_product(b: Builder, op: tt.ProductOp) -> SSAValue | None:
    return _with_weight_as(b, op, tt.DType.BF4) if _opens_feed_forward(op) else None


@dataclass(frozen=True)
class CompressFeedForward(RulePass):
    """Keep as bfloat4 the weights with which a feed-forward block begins, as Tenstorrent's language models do."""

    name = "tt-compress-feed-forward"
    rules = feed_forward_rules
