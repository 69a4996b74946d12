"""How the matrix unit multiplies and sums, at each fidelity and width of its sums.

It takes the leading 5 bits of the right factor and 7 of the left in its first pass, and the next 5 of the right in its
second. It adds 16 products at a time to a sum. Only its alignment of those 16 is not modelled.
"""

from __future__ import annotations

import torch

from ttc.semantics.tensor import (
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

_TERMS = 16


def _fidelity(config: Config | None) -> object:
    check_precise(config, FIDELITIES)
    return config and config.fields["math_fidelity"]


def left_factor(x: Tensor, config: Config | None) -> torch.Tensor:
    return without_low_bits(x.values, 17) if _fidelity(config) in (LOFI, HIFI2) else matrix_input(x)


def right_factor(x: Tensor, config: Config | None) -> torch.Tensor:
    return without_low_bits(x.values, 19) if _fidelity(config) == LOFI else matrix_input(x)


def has_narrow_sums(config: Config | None) -> bool:
    return not (config and config.fields.get("fp32_dest_acc_en"))


def narrow_product(left: torch.Tensor, right: torch.Tensor, step: int) -> torch.Tensor:
    """`left @ right` with bfloat16 sums. After each `step` terms, the packer adds the sums to those in L1."""
    high = without_low_bits(right, 19)
    low = (right - high).nan_to_num(0)
    passes = (high, low) if low.any() else (high,)
    total, inner = torch.zeros(()), left.shape[-1]
    for start in range(0, inner, step):
        sums, end = torch.zeros(()), min(start + step, inner)
        for tile in range(start, end, TILE_SIZE):
            for part in passes:
                for first in range(tile, min(tile + TILE_SIZE, end), _TERMS):
                    terms = slice(first, min(first + _TERMS, end))
                    factor = left[..., terms] if part is high else left[..., terms].nan_to_num(0, 0, 0)
                    sums = rounded_away(sums + factor @ part[..., terms, :])
        total = rounded_away(total + sums)
    return total
