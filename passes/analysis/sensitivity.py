"""Which convolutions stay exact when the others' weights are compressed, or their arithmetic is made faster."""

from __future__ import annotations

from itertools import groupby

from xdsl.dialects.builtin import ModuleOp

from ttc.dialects import tt

_EXACT_SHARE = 1 / 32


def smallest_convolutions(module: ModuleOp) -> set[tt.ConvolutionOp | tt.PointwiseOp]:
    """Those that together have a small share of all convolutions' weights, with all of one size or none.

    They are the first layers and the depthwise ones. They have few weights to average an error over, so rounding them
    would cost most of a network's accuracy, and save little.
    """
    sizes = {op: op.weight_count for op in module.walk() if isinstance(op, tt.ConvolutionOp | tt.PointwiseOp)}
    room, found = _EXACT_SHARE * sum(sizes.values()), set()
    for size, group in groupby(sorted(sizes, key=sizes.__getitem__), sizes.__getitem__):
        ops = list(group)
        if (room := room - size * len(ops)) < 0:
            break
        found.update(ops)
    return found
