"""Matrix products."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from ttc.semantics.activation import activated
from ttc.semantics.api import models
from ttc.semantics.products import has_narrow_sums, left_factor, narrow_product, right_factor
from ttc.semantics.tensor import (
    ALL_FLOATS,
    BF4,
    BF16,
    F32,
    FLOATS,
    ROW_MAJOR,
    TILE_SIZE,
    U16,
    Config,
    Constant,
    Tensor,
    check,
    computed,
    matrix_input,
    require,
)


@models("linear")
@models("matmul")
def linear(
    x: Tensor,
    y: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    bias: Tensor | None = None,
    activation: Config | None = None,
    dtype: Constant | None = None,
    program_config: Config | None = None,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    """Only the bias's first row is used."""
    check(x, ALL_FLOATS)
    check(y, (*ALL_FLOATS, BF4))
    if bias:
        check(bias, FLOATS)
    require(math.prod(y.shape[:-2]) == 1 or x.shape[:-2] == y.shape[:-2], "the batch dimensions must be equal")
    left, right = left_factor(x, compute_kernel_config), right_factor(y, compute_kernel_config)
    left, right = left.mT if transpose_a else left, right.mT if transpose_b else right
    first_row = matrix_input(bias).reshape(-1, right.shape[-1])[0] if bias else None
    program = program_config.fields if program_config else {}
    if has_narrow_sums(compute_kernel_config):
        result = narrow_product(left, right, program.get("in0_block_w", 1) * TILE_SIZE, first_row)
    else:
        result = left @ right + (0 if first_row is None else first_row)
    return computed(activated(result, [program.get("fused_activation"), activation]), dtype or x.dtype)


@models("experimental.dit_minimal_matmul_addcmul_fused")
def add_product(
    x: Tensor, y: Tensor, scale: float, total: Tensor, factors: Tensor, *, config: Config, **settings: Any
) -> Tensor:
    """The matrix unit does the last steps too, so they read the float32 product cut to 11 bits."""
    for operand in (x, y, total, factors):
        check(operand, (BF16,))
    require(not any(size % TILE_SIZE for size in (*x.shape, *y.shape)), "only whole tiles are modelled")
    product = matrix_input(linear(x, y, dtype=F32, **settings))
    return computed(total.values + matrix_input(computed(product * factors.values * scale, F32)), BF16)


@models("sparse_matmul")
def sparse_matmul(
    x: Tensor,
    y: Tensor,
    *,
    sparsity: Tensor,
    indices: Tensor,
    is_input_a_sparse: bool,
    is_input_b_sparse: bool,
    program_config: Config,
    dtype: Constant | None = None,
    compute_kernel_config: Config | None = None,
) -> Tensor:
    """Block `i` of `x` times matrix `indices[i]` of `y`. With indices, the kernels never read `sparsity`."""
    require(is_input_a_sparse and is_input_b_sparse, "only a block of its own for each index is modelled")
    check(sparsity, (BF16,), ROW_MAJOR)
    check(indices, (U16,), ROW_MAJOR)
    chosen, matrices = indices.values.flatten().tolist(), y.shape[1]
    require(x.shape[1] == len(chosen) <= matrices, "needs an index for each block, and no more than there are matrices")
    require(max(chosen) < matrices, "an index is out of range")
    product = partial(linear, dtype=dtype, program_config=program_config, compute_kernel_config=compute_kernel_config)
    blocks = [product(x.moved(x.data[0, block]), y.moved(y.data[0, matrix])) for block, matrix in enumerate(chosen)]
    return blocks[0].moved(torch.stack([block.data for block in blocks])[None])
