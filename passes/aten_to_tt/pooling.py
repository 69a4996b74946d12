"""Max and average pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.images import from_rows, to_rows

Sizes = Sequence[int]


def _pair(sizes: Sizes) -> tuple[int, int]:
    return sizes[0], sizes[-1]


def _pool(
    kind: type[tt.PoolOp], b: Lowering, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, **options: Any
) -> Value:
    image = b.with_rank(x, 4)
    batch, channels, height, width = shape_of(image)
    window = zip((height, width), _pair(kernel), _pair(padding), options.get("dilation", (1, 1)), strict=True)
    if any(spacing * (taps - 1) >= size + 2 * border for size, taps, border, spacing in window):
        raise Unsupported("ttnn's pooling window must fit inside the padded image, also in ceil mode")
    rows = b(
        kind,
        to_rows(b, image),
        batch_size=batch,
        input_h=height,
        input_w=width,
        channels=channels,
        kernel_size=_pair(kernel),
        stride=_pair(stride or kernel),
        padding=_pair(padding),
        **options,
    )
    return from_rows(b, rows, (batch, channels, *b.shape[-2:]))


@lowers("max_pool2d")
def max_pool(
    b: Lowering, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Value:
    return _pool(tt.MaxPool2dOp, b, x, kernel, stride, padding, dilation=_pair(dilation), ceil_mode=ceil_mode)


@lowers("max_pool2d_with_indices")
def max_pool_with_indices(b: Lowering, *arguments: Any) -> list[Value | None]:
    return [max_pool(b, *arguments), None]


@lowers("avg_pool2d")
def avg_pool(
    b: Lowering,
    x: Value,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Value:
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad, "divisor_override": divisor}
    return _pool(tt.AvgPool2dOp, b, x, kernel, stride, padding, **options)


@lowers("_adaptive_avg_pool2d")
def adaptive_avg_pool(b: Lowering, x: Value, output_size: Sizes) -> Value:
    kernel, left_over = zip(*map(divmod, shape_of(x)[-2:], output_size), strict=True)
    if any(left_over):
        raise Unsupported("ttnn's pooling windows all have one size, so the output size must divide the input's")
    return x if kernel == (1, 1) else avg_pool(b, x, kernel, kernel, (0, 0))
