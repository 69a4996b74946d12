"""Group norm of channels-last images."""

from __future__ import annotations

from ttc.semantics.api import models
from ttc.semantics.tensor import (
    BF16,
    ROW_MAJOR,
    TILE_SIZE,
    Config,
    Tensor,
    check,
    check_precise,
    computed,
    require,
    without_low_bits,
)


@models("group_norm")
def group_norm(
    x: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_welford: bool = False,
    inplace: bool = True,
    num_out_blocks: int | None = None,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    """The statistics are cut short to bfloat16, and each step after them rounds to it."""
    check(x, (BF16,))
    for operand in filter(None, (weight, bias)):
        check(operand, (BF16,), ROW_MAJOR)
    check_precise(compute_kernel_config)
    batch, _, pixels, _ = x.shape
    require(use_welford and pixels % TILE_SIZE == 0, "only the kernel that makes two passes is modelled")
    require(not inplace, "tiles cannot be normalised in place")
    groups = x.values.reshape(batch, pixels, num_groups, -1)
    mean = without_low_bits(groups.mean((1, 3), keepdim=True), 16)
    variance = without_low_bits(groups.var((1, 3), correction=0, keepdim=True), 16)
    scale = (variance + epsilon).rsqrt().bfloat16()
    result = ((groups - mean).bfloat16() * scale).reshape(x.shape)
    if weight:
        result = result * weight.data.flatten()
    return computed(result + bias.data.flatten() if bias else result, BF16)
