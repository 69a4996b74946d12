"""A lower bound on a program's time on an n150, from its arithmetic and its DRAM traffic. It is an estimate."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.module import FORWARD, functions
from ttc.dialects.tensors import shape_of
from ttc.dialects.text import parse

DRAM_BYTES_PER_SECOND = 288e9
FLOPS_PER_CORE = 4e12  # In one pass of the matrix unit. HiFi2, HiFi3 and HiFi4 take two, three and four.


def _products(op: tt.TtOp) -> int:
    """How many multiplications the matrix unit does, tile padding included."""
    if not op.results or not tt.is_ttnn(op.results[0]):
        return 0
    results = math.prod(tt.spec_of(op.results[0]).padded_shape)
    if isinstance(op, tt.LinearOp | tt.MatmulOp):
        return results * tt.whole_tiles(shape_of(op.operands[0])[-1])
    if isinstance(op, tt.Conv2dOp):
        return results * tt.whole_tiles(op.in_channels * math.prod(op.kernel_size))
    if isinstance(op, tt.AttentionOp):  # One product with the keys, and one with the values.
        return 2 * results * tt.whole_tiles(shape_of(op.key)[-2])
    return 0


def _dram_bytes(op: tt.TtOp) -> int:
    """How many bytes the op reads from DRAM and writes to it."""

    def size(value: SSAValue) -> int:
        in_dram = tt.is_ttnn(value) and tt.spec_of(value).memory == tt.Memory.DRAM
        return tt.spec_of(value).nbytes if in_dram else 0

    if op.is_view or isinstance(op, tt.DeallocateOp):
        return 0
    if isinstance(op, tt.EmbeddingOp):  # It reads only the rows that it gives.
        return tt.spec_of(op.result).nbytes + size(op.result)
    total = sum(map(size, (*op.operands, *op.results)))
    if isinstance(op, tt.Conv2dOp):  # Its prepared weights have no tensor type, and take two bytes an element.
        total += 2 * math.prod(op.kernel_size) * op.in_channels * op.out_channels
    return total


def seconds(ir: str) -> float:
    """Estimate the time of `program.ir("tt")`. Each op takes the longer of its arithmetic and its DRAM traffic."""
    module = parse(ir)
    flops = tt.target_of(module).cores * FLOPS_PER_CORE
    total = 0.0
    for op in functions(module)[FORWARD].walk():
        if isinstance(op, tt.TtOp):
            passes = int(op.arguments.get("fidelity", "HiFi4").removeprefix("HiFi"))
            total += max(2 * _products(op) * passes / flops, _dram_bytes(op) / DRAM_BYTES_PER_SECOND)
    return total
