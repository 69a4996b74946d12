"""How the matrix unit multiplies and sums, at each fidelity and width of its sums.

It takes the leading 5 bits of the right factor and 7 of the left in its first pass, and the next 5 of the right in its
second. It adds two groups of 8 products at a time to a sum. Only its alignment within a group is not modelled.
"""

from __future__ import annotations

import torch

from ttc.semantics.tensor import (
    F32,
    FIDELITIES,
    HIFI2,
    LOFI,
    TILE_SIZE,
    Config,
    Tensor,
    check_precise,
    matrix_input,
    rounded_away,
    without_low_bits,
)

_GROUP = 8


def _fidelity(config: Config | None) -> object:
    check_precise(config, FIDELITIES)
    return config and config.fields["math_fidelity"]


def left_factor(x: Tensor, config: Config | None) -> torch.Tensor:
    return without_low_bits(x.values, 17) if _fidelity(config) in (LOFI, HIFI2) else matrix_input(x)


def right_factor(x: Tensor, config: Config | None) -> torch.Tensor:
    if _fidelity(config) == LOFI:
        return without_low_bits(x.values, 19)
    return without_low_bits(x.values, 14) if x.dtype == F32 else x.values


def has_narrow_sums(config: Config | None) -> bool:
    return not (config and config.fields.get("fp32_dest_acc_en"))


def _accumulated(sums: torch.Tensor, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Each group is rounded to the 11 leading bits of the sum, and then the new sum to 8."""
    offset = (sums * 2**13).nan_to_num_(0, 0, 0)  # Beside this, a float32 has no room for finer bits.
    sums = sums + offset
    for group in (slice(_GROUP), slice(_GROUP, None)):
        sums = sums + left[..., group] @ right[..., group, :]
    return rounded_away(sums.sub_(offset))


def narrow_product(left: torch.Tensor, right: torch.Tensor, step: int, bias: torch.Tensor | None) -> torch.Tensor:
    """`left @ right + bias` with bfloat16 sums. After each `step` terms, the packer adds the sums to those in L1.

    Without a bias, the last step reads those back instead, and goes on from them.
    """
    high = without_low_bits(right, 19)
    low = (right - high).nan_to_num(0)
    passes = (high, low) if low.any() else (high,)
    total, inner = torch.zeros(()), left.shape[-1]
    for start in range(0, inner, step):
        sums, end = torch.zeros(()), min(start + step, inner)
        if end == inner and bias is None:
            sums, total = total, sums
        for tile in range(start, end, TILE_SIZE):
            for part in passes:
                for first in range(tile, min(tile + TILE_SIZE, end), 2 * _GROUP):
                    terms = slice(first, min(first + 2 * _GROUP, end))
                    factor = left[..., terms] if part is high else left[..., terms].nan_to_num(0, 0, 0)
                    sums = _accumulated(sums, factor, part[..., terms, :])
        total = rounded_away(total + sums)
    return total if bias is None else rounded_away(total + bias)
