"""The canonicalization patterns of the tt ops, which drop and merge what only moves or converts a tensor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of, is_float, shape_of
from ttc.dialects.tt.attention import AttentionOp, SplitHeadsOp
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.convolution import ConvolutionOp
from ttc.dialects.tt.movement import ConcatOp, PadOp, PermuteOp, RepeatOp, ReshapeOp, SliceOp
from ttc.dialects.tt.storage import FillPaddingOp, ToLayoutOp, ToMemoryOp, TypecastOp
from ttc.dialects.tt.transfers import FromTorchOp, ToTorchOp
from ttc.dialects.tt.types import is_prepared, spec_of
from ttc.dialects.tt.window import PoolOp

Rewrite = Callable[[Any, PatternRewriter], None]

_CONVERSIONS = (ReshapeOp, TypecastOp, ToLayoutOp, ToMemoryOp)

# The dtypes whose values each device dtype holds exactly.
_HOLDS_EXACTLY = {
    "bf16": ("bf16", "i1"),
    "f32": ("f32", "bf16", "f16", "i1"),
    "i32": ("i32", "i64", "i16", "i8", "ui8", "i1"),  # An upload refuses an int64 that does not fit.
    "ui32": (),
    "ui16": (),
    "ui8": (),
}


@dataclass(frozen=True)
class _Pattern(RewritePattern):
    rewrite: Rewrite

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        self.rewrite(op, rewriter)


class Fold(_Pattern):
    """A pattern that each `RulePass` applies along with its own rules, as MLIR's greedy driver applies folds.

    It must not destroy anything that those rules match.
    """


def _pattern_of(*kinds: type[TtOp], is_fold: bool = False) -> Callable[[Rewrite], Rewrite]:
    """Register the decorated function as a canonicalization pattern of these op classes."""

    def register(rewrite: Rewrite) -> Rewrite:
        pattern = Fold(rewrite) if is_fold else _Pattern(rewrite)
        for kind in kinds:
            kind.own_patterns = (*vars(kind).get("own_patterns", ()), pattern)
        return rewrite

    return register


@_pattern_of(*_CONVERSIONS, SliceOp, RepeatOp, ConcatOp, PadOp, is_fold=True)
def drop_identity(op: TtOp, rewriter: PatternRewriter) -> None:
    if op.operands[0].type == op.result.type:
        rewriter.replace(op, (), [op.operands[0]])


@_pattern_of(ReshapeOp, ToLayoutOp, ToMemoryOp, is_fold=True)
def keep_the_last_conversion(op: ReshapeOp | ToLayoutOp | ToMemoryOp, rewriter: PatternRewriter) -> None:
    """Of two conversions of one kind in a row, the first is not needed. Only the plan keeps a tensor in shards."""
    earlier = producer(op.input, type(op))
    if earlier and not spec_of(earlier.input).shards:
        rewriter.replace(op, op.with_arguments(input=earlier.input))


@_pattern_of(TypecastOp)
def skip_exact_cast(op: TypecastOp, rewriter: PatternRewriter) -> None:
    earlier = producer(op.input, TypecastOp)
    if earlier and dtype_of(earlier.input) in _HOLDS_EXACTLY[earlier.dtype]:
        rewriter.replace(op, op.with_arguments(input=earlier.input))


@_pattern_of(PermuteOp, is_fold=True)
def merge_permutes(op: PermuteOp, rewriter: PatternRewriter) -> None:
    if (earlier := producer(op.input, PermuteOp)) is None:
        return
    dims = [earlier.dims[dim] for dim in op.dims]
    if dims == sorted(dims):
        rewriter.replace(op, (), [earlier.input])
    else:
        rewriter.replace(op, op.with_arguments(input=earlier.input, dims=dims))


@_pattern_of(PermuteOp)
def permute_of_ones_is_reshape(op: PermuteOp, rewriter: PatternRewriter) -> None:
    """A permute that moves only dimensions of size one is a reshape.

    This is not a fold: `tt-keep-channels-last` needs the permute to recognise an image of one pixel or one channel.
    """
    moved = [dim for dim in op.dims if shape_of(op.input)[dim] > 1]
    if moved == sorted(moved):
        reshape = ReshapeOp.infer({"input": op.input, "shape": shape_of(op.result)})
        reshape.location = op.location
        rewriter.replace(op, reshape)


@_pattern_of(*_CONVERSIONS)
def convert_while_uploading(op: ReshapeOp | TypecastOp | ToLayoutOp | ToMemoryOp, rewriter: PatternRewriter) -> None:
    """Fold a conversion into the upload before it, unless an input would then be uploaded more than once."""
    upload = producer(op.input, FromTorchOp)
    if upload is None or not (op.input.has_one_use() or upload.is_constant):
        return
    source, wanted = dtype_of(upload.input), spec_of(op.result)
    if wanted.dtype != upload.dtype:
        truncates = is_float(source) and not is_float(wanted.dtype)
        if truncates or source not in _HOLDS_EXACTLY[upload.dtype]:
            return
    if wanted.shards or (wanted.split and not wanted.shape):  # The shares are cut along a dimension.
        return
    form = {"shape": wanted.shape, "dtype": wanted.dtype, "layout": wanted.layout, "memory": wanted.memory}
    rewriter.replace(op, upload.with_arguments(**form))


@_pattern_of(ToTorchOp)
def convert_while_downloading(op: ToTorchOp, rewriter: PatternRewriter) -> None:
    earlier: Any = producer(op.input, ReshapeOp) or producer(op.input, ToLayoutOp)
    if op.dtype == "i1":  # Every dtype holds zeros and ones.
        earlier = earlier or producer(op.input, TypecastOp)
    if earlier and (shape_of(earlier.input) or not op.parts):  # The shares are joined along a dimension.
        rewriter.replace(op, op.with_arguments(input=earlier.input))


@_pattern_of(PoolOp, ConvolutionOp)
def skip_needless_layout(op: TtOp, rewriter: PatternRewriter) -> None:
    """Pooling and convolution take either layout, until a convolution's weights have been prepared for one."""
    needs, image = next(op.tensors())
    earlier = producer(image, ToLayoutOp)
    if earlier and needs.layout is None and not any(map(is_prepared, op.operands)):
        rewriter.replace(op, op.with_arguments(**{needs.name: earlier.input}))


@_pattern_of(AttentionOp)
def fill_before_splitting(op: AttentionOp, rewriter: PatternRewriter) -> None:
    """One fill of the padding, before the heads are split, serves both the keys and the values."""
    split = producer(op.query, SplitHeadsOp)
    key_fill, value_fill = producer(op.key, FillPaddingOp), producer(op.value, FillPaddingOp)
    if split is None or key_fill is None or value_fill is None or split.parent is not op.parent:
        return
    _, split_key, split_value = split.results
    if key_fill.input is not split_key or value_fill.input is not split_value or key_fill.value != value_fill.value:
        return
    if not all(value.has_one_use() for value in (*split.results, op.key, op.value)):
        return
    filled = key_fill.with_arguments(input=split.input)
    heads = split.with_arguments(input=filled.result)
    query, key, value = heads.results
    rewriter.replace(op, [filled, heads, op.with_arguments(query=query, key=key, value=value)])
