"""Cuts an op on windows into the same op on bands of its image, so that not all the windows are laid out at once.

All but the outermost bands have one shape, and so share their tables.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, ceil_div, with_size
from ttc.passes.analysis.footprint import slices
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.aten_to_tt.window_products import Convolution
from ttc.passes.aten_to_tt.windows import AdaptiveAxis, Axis, Window, sliding


@dataclass(frozen=True)
class Band:
    """Some windows along the dimension `dim`, which counts from the end, and some of the pixels that they read."""

    dim: int
    pixels: range
    windows: range
    whole: Sequence[Axis]

    @property
    def axes(self) -> list[Axis]:
        axes, axis = list(self.whole), self.whole[self.dim]
        padding = axis.padding + self.pixels.start - self.windows.start * axis.stride
        axes[self.dim] = replace(axis, size=len(self.pixels), windows=len(self.windows), padding=padding)
        return axes

    @property
    def first_position(self) -> int:
        """That of its first pixel, in the flattened image."""
        return self.pixels.start * math.prod(axis.size for axis in self.whole[self.dim :][1:])

    def image_shape(self, whole: Shape) -> Shape:
        return with_size(whole, self.dim, len(self.pixels))

    def result_shape(self, whole: Shape) -> Shape:
        return with_size(whole, self.dim, len(self.windows))

    def of_image(self, b: Lowering, x: Value) -> Value:
        return b.slice(x, self.dim, self.pixels.start, self.pixels.stop)

    def of_result(self, b: Lowering, x: Value) -> Value:
        return b.slice(x, self.dim, self.windows.start, self.windows.stop)


def _first_long_dim(axes: Sequence[Axis]) -> int:
    """Bands along it are whole runs of the flattened image."""
    return next((dim for dim in range(-len(axes), 0) if axes[dim].size > 1), -1)


def _parts(size: int, image: Shape, result: Shape, axes: Sequence[Axis], element: int) -> list[range]:
    """Each tap of each window is a row of the image's channels. Adaptive windows hardly overlap, and stay together."""
    if any(isinstance(axis, AdaptiveAxis) for axis in axes):
        return [range(size)]
    *batch, channels = image[: -len(axes)]
    rows = math.prod(batch) * math.prod(axis.windows * axis.taps for axis in axes)
    return slices(size, rows * tt.whole_tiles(channels) * element, (math.prod(image) + math.prod(result)) * element)


def _clipped(start: int, end: int, size: int) -> range:
    """What lies inside a dimension. It keeps one element at least, as a ttnn tensor must."""
    start = min(max(start, 0), size - 1)
    return range(start, min(max(end, start + 1), size))


def bands_of_windows(image: Shape, result: Shape, axes: Sequence[Axis], element: int = 4) -> list[Band]:
    """Each window is in one band, with all its pixels. `element` is the size of one channel, in bytes."""
    dim = _first_long_dim(axes)
    axis = axes[dim]
    parts = _parts(axis.windows, image, result, axes, element)
    if len(parts) == 1:
        return [Band(dim, range(axis.size), range(axis.windows), axes)]
    span = (axis.taps - 1) * axis.dilation + 1
    starts = [(windows, windows[0] * axis.stride, windows[-1] * axis.stride) for windows in parts]
    return [
        Band(dim, _clipped(first - axis.padding, last - axis.padding + span, axis.size), windows, axes)
        for windows, first, last in starts
    ]


def bands_of_pixels(image: Shape, result: Shape, axes: Sequence[Axis], element: int = 4) -> list[Band]:
    """Each pixel is in one band, with all the windows that read it."""
    dim = _first_long_dim(axes)
    axis = axes[dim]
    parts = _parts(axis.size, image, result, axes, element)
    if len(parts) == 1:
        return [Band(dim, range(axis.size), range(axis.windows), axes)]
    bands = []
    for pixels in parts:
        first = ceil_div(pixels[0] + axis.padding - (axis.taps - 1) * axis.dilation, axis.stride)
        last = (pixels[-1] + axis.padding) // axis.stride
        bands.append(Band(dim, pixels, _clipped(first, last + 1, axis.windows), axes))
    return bands


class BandedConvolution:
    """A `Convolution`, band by band."""

    def __init__(self, b: Lowering, source: Shape, weight: Shape, result: Shape, window: Window, groups: int) -> None:
        self.b, self.source, self.weight, self.result, self.groups = b, source, weight, result, groups
        self.axes = sliding(source[2:], result[2:], weight[2:], *window)
        self.element = 2 if b.dtype == tt.DType.BF16 else 4

    def _of(self, band: Band) -> Convolution:
        stride, padding, dilation = zip(*((x.stride, x.padding, x.dilation) for x in band.axes), strict=True)
        source, result = band.image_shape(self.source), band.result_shape(self.result)
        return Convolution(self.b, source, self.weight, result, Window(stride, padding, dilation), self.groups)

    def _bands_of_windows(self) -> list[Band]:
        return bands_of_windows(self.source, self.result, self.axes, self.element)

    def forward(self, image: Value, weight: Value) -> Value:
        b, bands = self.b, self._bands_of_windows()
        return b.concat([self._of(band).forward(band.of_image(b, image), weight) for band in bands], bands[0].dim)

    def transposed(self, image: Value, weight: Value) -> Value:
        b, bands = self.b, bands_of_pixels(self.source, self.result, self.axes, self.element)
        return b.concat([self._of(band).transposed(band.of_result(b, image), weight) for band in bands], bands[0].dim)

    def weight_gradient(self, image: Value, gradient: Value) -> Value:
        """The bands' shares are added in float32, so that no rounding builds up."""
        b, total = self.b, None
        for band in self._bands_of_windows():
            share = self._of(band).weight_gradient(band.of_image(b, image), band.of_result(b, gradient))
            total = (
                share if total is None else b(tt.AddOp, b.cast(total, b.widest_float), b.cast(share, b.widest_float))
            )
        assert total is not None
        return total
