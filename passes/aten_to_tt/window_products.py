"""A convolution, its transpose and its weight's gradient, as products with the unfolded windows.

They serve for any weight, any groups and images of any rank.
"""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import Shape
from ttc.passes.aten_to_tt.filters import by_taps
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.aten_to_tt.matmul import matmul
from ttc.passes.aten_to_tt.windows import Window, Windows, from_pixels, reduce_first_dim, sliding, to_pixels


class Convolution:
    """The geometry of a convolution from an image of the shape `source` to one of the shape `result`.

    Dimensions go by letter: `w`indows, `t`aps, `g`roups, and a group's `i`nput and `o`utput channels.
    """

    def __init__(self, b: Lowering, source: Shape, weight: Shape, result: Shape, window: Window, groups: int) -> None:
        """`window` has the stride, the padding and the dilation."""
        self.b, self.source, self.result, self.dims = b, source, result, len(source) - 2
        self.windows = Windows(b, source[0], sliding(source[2:], result[2:], weight[2:], *window))
        self.sizes = {"w": self.windows.count, "t": self.windows.taps, "g": groups}
        self.sizes |= {"i": weight[1], "o": weight[0] // groups}
        # A depthwise convolution's matrices would fill one column of a tile, so it multiplies elementwise and sums.
        self.is_depthwise = groups > 1 and weight[:2] == (groups, 1)

    def _arrange(self, x: Value, given: str, wanted: str) -> Value:
        """Rearrange as einops does: "wtgi" to "g w ti" permutes, and merges the letters of a word. "1" adds a dim."""
        old = [letter for letter in given if self.sizes[letter] > 1]
        new = [letter for letter in wanted if letter in old]
        if old != new:
            split = self.b.reshape(x, [self.sizes[letter] for letter in old])
            x = self.b.permute(split, [old.index(letter) for letter in new])
        shape = [math.prod(self.sizes[letter] for letter in word if letter in old) for word in wanted.split()]
        return self.b.reshape(x, shape)

    def _product(self, x: Value, y: Value) -> Value:
        """Multiply two batches of matrices, which hold one matrix for each group."""
        return matmul(self.b, self.b.with_rank(x, 4) if self.sizes["g"] == 1 else x, y)

    def _unfold(self, image: Value) -> Value:
        return self.windows.unfold(to_pixels(self.b, image, self.dims), taps_first=self.is_depthwise, exact=False)

    def forward(self, image: Value, weight: Value) -> Value:
        """Multiply each window of `image` by the weight."""
        b, arrange = self.b, self._arrange
        windows, weight = self._unfold(image), by_taps(b, weight)
        if self.is_depthwise:
            pixels = reduce_first_dim(tt.SumOp, b, b(tt.MultiplyOp, windows, weight))
        else:
            product = self._product(arrange(windows, "wtgi", "g w ti"), arrange(weight, "tigo", "g ti o"))
            pixels = arrange(product, "gwo", "w go")
        return from_pixels(b, pixels, self.result, self.dims)

    def transposed(self, image: Value, weight: Value) -> Value:
        """From the shape `result` back to `source`: each pixel times the weight is a window, and those are summed."""
        b, arrange = self.b, self._arrange
        pixels, weight = to_pixels(b, image, self.dims), by_taps(b, weight)
        if self.is_depthwise:
            windows = b(tt.MultiplyOp, b.with_rank(pixels, 3), weight)
        else:
            product = self._product(arrange(pixels, "wgo", "g w o"), arrange(weight, "tigo", "g o ti"))
            windows = arrange(product, "gwti", "w tgi")
        folded = self.windows.fold(windows, taps_first=self.is_depthwise, exact=False)
        return from_pixels(b, folded, self.source, self.dims)

    def weight_gradient(self, image: Value, gradient: Value) -> Value:
        """Multiply each window of `image` by its pixel of `gradient`, and sum over the windows. Gives it `by_taps`."""
        b, arrange = self.b, self._arrange
        windows = self.windows.unfold(to_pixels(b, image, self.dims), exact=False)
        pixels = to_pixels(b, gradient, self.dims)
        if self.is_depthwise:
            terms = b(tt.MultiplyOp, windows, pixels)
            return b(tt.SumOp, terms, [-2]) if self.sizes["w"] > 1 else terms
        if self.sizes["g"] == 1:
            return matmul(b, arrange(windows, "twi", "t i w" if self.sizes["t"] > 1 else "i w"), pixels)
        product = matmul(b, arrange(windows, "twgi", "g ti w"), arrange(pixels, "wgo", "g w o"))
        return arrange(product, "gtio", "t i go")
