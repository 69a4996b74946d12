"""A convolution, its transpose and its weight's gradient, as products with the unfolded windows.

Unlike ttnn.conv2d, they take a weight that is on the device, and images of any rank.
"""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.aten_to_tt.windows import Sizes, Windows, from_pixels, over_first, sliding, to_pixels


class Convolution:
    """Of an image of the shape `source`, to one of the shape `result`.

    Dimensions go by letter: `w`indows, `t`aps, `g`roups, and a group's `i`nput and `o`utput channels.
    """

    def __init__(
        self, b: Lowering, source: Shape, weight: Shape, result: Shape, window: tuple[Sizes, Sizes, Sizes], groups: int
    ) -> None:
        """`window` has the stride, the padding and the dilation."""
        self.b, self.source, self.result, self.dims = b, source, result, len(source) - 2
        self.windows = Windows(b, source[0], sliding(source[2:], result[2:], weight[2:], *window))
        self.sizes = {"w": self.windows.count, "t": self.windows.taps, "g": groups}
        self.sizes |= {"i": weight[1], "o": weight[0] // groups}
        # Its matrices would be a column of a tile each, so it multiplies and sums instead.
        self.is_depthwise = groups > 1 and weight[:2] == (groups, 1)

    def _arrange(self, x: Value, given: str, wanted: str) -> Value:
        """Reorder the dimensions. Those that `wanted` writes as one word become one."""
        old, new = ([letter for letter in text if self.sizes.get(letter, 1) > 1] for text in (given, wanted))
        if old != new:
            split = self.b.reshape(x, [self.sizes[letter] for letter in old])
            x = self.b.permute(split, [old.index(letter) for letter in new])
        return self.b.reshape(x, [math.prod(self.sizes.get(letter, 1) for letter in word) for word in wanted.split()])

    def _product(self, x: Value, y: Value) -> Value:
        """Of one pair of matrices for each group."""
        if self.sizes["g"] == 1:
            x, y = (self.b.reshape(side, shape_of(side)[1:]) for side in (x, y))
        return self.b(tt.MatmulOp, x, y)

    def _unfold(self, image: Value) -> Value:
        return self.windows.unfold(to_pixels(self.b, image, self.dims), taps_first=self.is_depthwise, exact=False)

    def forward(self, image: Value, weight: Value) -> Value:
        b, arrange, windows = self.b, self._arrange, self._unfold(image)
        if self.is_depthwise:
            pixels = over_first(tt.SumOp, b, b(tt.MultiplyOp, windows, arrange(weight, "gt", "t 1 g")))
        else:
            product = self._product(arrange(windows, "wtgi", "g w ti"), arrange(weight, "goit", "g ti o"))
            pixels = arrange(product, "gwo", "w go")
        return from_pixels(b, pixels, self.result, self.dims)

    def transposed(self, image: Value, weight: Value) -> Value:
        b, arrange, pixels = self.b, self._arrange, to_pixels(self.b, image, self.dims)
        if self.is_depthwise:
            windows = b(tt.MultiplyOp, b.with_rank(pixels, 3), arrange(weight, "gt", "t 1 g"))
        else:
            product = self._product(arrange(pixels, "wgo", "g w o"), arrange(weight, "goit", "g o ti"))
            windows = arrange(product, "gwti", "w tgi")
        folded = self.windows.fold(windows, taps_first=self.is_depthwise, exact=False)
        return from_pixels(b, folded, self.source, self.dims)

    def weight_gradient(self, image: Value, gradient: Value) -> Value:
        b, arrange, windows = self.b, self._arrange, self._unfold(image)
        pixels = to_pixels(b, gradient, self.dims)
        if self.is_depthwise:
            terms = b(tt.MultiplyOp, windows, pixels)
            return arrange(b(tt.SumOp, terms, [-2]) if self.sizes["w"] > 1 else terms, "tg", "g t")
        product = self._product(arrange(pixels, "wgo", "g o w"), arrange(windows, "wtgi", "g w ti"))
        return arrange(product, "goti", "go it")
