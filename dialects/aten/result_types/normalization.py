"""Result types of softmax and the norms, with the statistics that they save for the backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.rule import Expected, given_dtype, like, result_of, wrap_dim
from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of


def _statistics(x: SSAValue, shape: Shape) -> list[Expected]:
    """The mean and the inverse deviation. For a 16-bit input they may be float32, by version and weights."""
    dtypes = (dtype_of(x), "f32") if dtype_of(x) in ("bf16", "f16") else (dtype_of(x),)
    return [Expected(shape, dtypes)] * 2


@result_of("_softmax", "_log_softmax")
def softmax(x: SSAValue, dim: int, half_to_float: bool) -> Expected:
    wrap_dim(dim, rank_of(x))
    return Expected(shape_of(x), ("f32",)) if half_to_float else like(x)


@result_of("_softmax_backward_data")
def softmax_backward(grad: SSAValue, output: SSAValue, dim: int, input_dtype: object) -> Expected:
    """Eager PyTorch gives the gradient's dtype, and tracing gives `input_dtype`."""
    return Expected(shape_of(grad), (*given_dtype(input_dtype, ()), dtype_of(grad)))


@result_of("layer_norm", "rms_norm")
def norm_of_last_dimensions(x: SSAValue, normalized_shape: Shape, *_: Any) -> Expected:
    fits = shape_of(x)[-len(normalized_shape) :] == normalized_shape
    require(fits, f"the input's shape must end in the normalized shape, {list(normalized_shape)}")
    return like(x)


@result_of("native_layer_norm")
def layer_norm_with_statistics(x: SSAValue, normalized_shape: Shape, *_: Any) -> list[Expected]:
    count = len(normalized_shape)
    return [norm_of_last_dimensions(x, normalized_shape), *_statistics(x, shape_of(x)[:-count] + (1,) * count)]


@result_of("group_norm")
def group_norm(x: SSAValue, *_: Any) -> Expected:
    return like(x)


@result_of("native_group_norm")
def group_norm_with_statistics(
    x: SSAValue, weight: Any, bias: Any, batch: int, channels: int, pixels: int, groups: int, eps: float
) -> list[Expected]:
    return [like(x), *_statistics(x, (batch, groups))]


def _batch_norm(x: SSAValue, training: bool) -> list[Expected | None]:
    """Outside training nothing reads the statistics, and whether they are empty depends on PyTorch's version."""
    if not training:
        return [like(x), None, None]
    return [like(x), *_statistics(x, shape_of(x)[1:2])]


@result_of("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(x: SSAValue, *_: Any) -> list[Expected | None]:
    return _batch_norm(x, training=False)


@result_of("_native_batch_norm_legit.no_stats")
def batch_norm(x: SSAValue, weight: Any, bias: Any, training: bool, *_: Any) -> list[Expected | None]:
    return _batch_norm(x, training)


@result_of("_native_batch_norm_legit_functional")
def batch_norm_with_updates(
    x: SSAValue, weight: Any, bias: Any, mean: SSAValue, variance: SSAValue, training: bool, *_: Any
) -> list[Expected | None]:
    return [*_batch_norm(x, training), like(mean), like(variance)]


def _gradients(x: SSAValue, weight: SSAValue | None, output_mask: Sequence[bool]) -> list[Expected | None]:
    """Of the input, the weight and the bias. One that the mask leaves out may have any type."""
    per_channel = _statistics(weight or x, shape_of(x)[1:2])[0]
    expected = like(x), per_channel, per_channel
    return [each if is_wanted else None for each, is_wanted in zip(expected, output_mask, strict=True)]


@result_of("native_batch_norm_backward")
def batch_norm_backward(grad: SSAValue, x: SSAValue, weight: SSAValue | None, *arguments: Any) -> list[Expected | None]:
    return _gradients(x, weight, arguments[-1])


@result_of("native_group_norm_backward")
def group_norm_backward(
    grad: SSAValue, x: SSAValue, mean: SSAValue, rstd: SSAValue, weight: SSAValue | None, *arguments: Any
) -> list[Expected | None]:
    return _gradients(x, weight, arguments[-1])
