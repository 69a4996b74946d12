"""Convolution in one and two dimensions."""

from __future__ import annotations

from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.normalization import per_channel
from ttc.passes.images import from_rows, to_rows

# ttnn's table of windows overflows when the result's rows are shorter, so those get spare columns.
_NARROWEST_RESULT = 4


def _planar(shape: Shape) -> Shape:
    """A signal is an image of height one."""
    return shape if len(shape) == 4 else (*shape[:2], 1, shape[2])


@lowers("convolution")
def convolution(
    b: Lowering,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    if transposed or rank_of(x) > 4:
        raise Unsupported(f"ttc has no lowering for {'transposed' if transposed else '3-D'} convolution")

    def pair(values: Sequence[int], neutral: int) -> tuple[int, int]:
        return (values[0] if rank_of(x) == 4 else neutral, values[-1])

    image, kernel = b.reshape(x, _planar(shape_of(x))), b.reshape(weight, _planar(shape_of(weight)))
    batch, channels, height, width = shape_of(image)
    _, out_channels, out_height, out_width = _planar(b.shape)
    stride, padding, dilation = pair(stride, 1), pair(padding, 0), pair(dilation, 1)
    pointwise = shape_of(kernel)[2:] == stride == (1, 1) and padding == (0, 0)
    if pointwise and groups == channels > 1:  # ttnn prepares these weights for one kernel and then runs another.
        if out_channels != channels:
            raise Unsupported("ttnn has no 1 x 1 depthwise convolution with a channel multiplier")
        return per_channel(b, image, weight, bias)
    spare = 0 if pointwise else max(_NARROWEST_RESULT - out_width, 0)
    if spare:
        padding = (padding[0], padding[0], padding[1], padding[1] + spare * stride[1])
    rows = b(
        tt.Conv2dOp,
        input_tensor=to_rows(b, image),
        weight_tensor=kernel,
        bias_tensor=None if bias is None else b.with_rank(bias, 4),
        in_channels=channels,
        out_channels=out_channels,
        batch_size=batch,
        input_height=height,
        input_width=width,
        kernel_size=shape_of(kernel)[2:],
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )
    return b.slice(from_rows(b, rows, (batch, out_channels, out_height, out_width + spare)), -1, 0, out_width)
