"""Result types of the ops that make complex numbers or take them apart, and of the Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.promotion import promoted_to_float, real_part
from ttc.dialects.aten.result_types.rule import Expected, like, result_of, wrap_dim
from ttc.dialects.call import require
from ttc.dialects.tensors import broadcast, dtype_of, rank_of, shape_of, with_size


def _complex(x: SSAValue) -> tuple[str]:
    return (f"complex<{real_part(dtype_of(x))}>",)


@result_of("_conj", "_conj_physical", "conj_physical", "sgn", "_fft_c2c")
def same_type(x: SSAValue, *_: Any) -> Expected:
    return like(x)


@result_of("real", "imag")
def part(x: SSAValue) -> Expected:
    return Expected(shape_of(x), (real_part(dtype_of(x)),))


@result_of("angle")
def angle(x: SSAValue) -> Expected:
    return Expected(shape_of(x), tuple(map(real_part, promoted_to_float(x))))


@result_of("complex", "polar")
def of_parts(x: SSAValue, y: SSAValue) -> Expected:
    return Expected(broadcast(shape_of(x), shape_of(y)), _complex(x))


@result_of("view_as_real")
def as_pairs(x: SSAValue) -> Expected:
    return Expected((*shape_of(x), 2), (real_part(dtype_of(x)),))


@result_of("view_as_complex")
def of_pairs(x: SSAValue) -> Expected:
    require(shape_of(x)[-1:] == (2,), "the last dimension must have size 2")
    return Expected(shape_of(x)[:-1], _complex(x))


@result_of("_fft_r2c")
def spectrum(x: SSAValue, dims: Sequence[int], normalization: int, onesided: bool) -> Expected:
    last = wrap_dim(dims[-1], rank_of(x))
    size = shape_of(x)[last]
    return Expected(with_size(shape_of(x), last, size // 2 + 1 if onesided else size), _complex(x))


@result_of("_fft_c2r")
def signal(x: SSAValue, dims: Sequence[int], normalization: int, size: int) -> Expected:
    return Expected(with_size(shape_of(x), wrap_dim(dims[-1], rank_of(x)), size), (real_part(dtype_of(x)),))
