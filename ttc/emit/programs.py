"""The Python for the ops that take a program config, which tells ttnn how the cores share the work."""

from __future__ import annotations

from typing import Any

from ttc.dialects import tt
from ttc.dialects.tt.blocking import REGISTERS
from ttc.dialects.tt.l1 import divisors
from ttc.emit.calls import Constant, Namer, call, compute_config, target_of, ttnn_call

_PRODUCTS = {"both": "ReuseMultiCast", "lhs": "ReuseMultiCast1D", "rhs": "ReuseMultiCast1D", "none": "Reuse"}


def _config(stem: str, kind: str, grid: tuple[int, ...], *lines: dict[str, Any]) -> Constant:
    settings = [", ".join(f"{key}={value}" for key, value in line.items()) for line in lines]
    text = "".join(f"    {line},\n" for line in (f"compute_with_storage_grid_size={grid}", *settings))
    return Constant(stem, f"ttnn.{kind}(\n{text})")


def _product_config(op: tt.ProductOp) -> Constant:
    (height, width, depth), multicast = op.block, op.multicast
    activation = tt.PRODUCT_ACTIVATIONS.get(op.arguments.get("activation", ""))
    lines = [
        {"per_core_M": op.per_core[0], "per_core_N": op.per_core[1], "in0_block_w": depth},
        {"out_subblock_h": op.subblock[0], "out_subblock_w": op.subblock[1]},
    ]
    if multicast != "none":
        direction = {"transpose_mcast": False} if multicast == "both" else {"mcast_in0": multicast == "lhs"}
        lines[1] |= {"out_block_h": height, "out_block_w": width}
        lines.append({**direction, "fuse_batch": not op.is_batched, "fused_activation": activation})
    return _config("PRODUCT", f"MatmulMultiCore{_PRODUCTS[multicast]}ProgramConfig", target_of(op).grid, *lines)


@call.register
def _product(op: tt.ProductOp, name: Namer) -> str:
    changes: dict[str, Any] = dict.fromkeys((*tt.Blocking._fields, "input_shards"))
    if op.multicast:
        changes |= {"activation": None, "core_grid": None, "program_config": _product_config(op)}
        changes["compute_kernel_config"] = compute_config(op, sums_in_l1=True)
    return ttnn_call(op, name, changes)


@call.register
def _norm(op: tt.NormOp, name: Namer) -> str:
    if (shards := tt.spec_of(op.result).shards) is None:
        return ttnn_call(op, name)
    subblock = max(size for size in divisors(shards.width) if size <= REGISTERS)
    sizes = {"block_h": shards.height, "block_w": shards.width, "subblock_w": subblock, "inplace": False}
    config = _config("NORM", "LayerNormShardedMultiCoreProgramConfig", shards[:2], sizes)
    return ttnn_call(op, name, {"program_config": config})


@call.register
def _attention(op: tt.AttentionOp, name: Namer) -> str:
    sizes = {"q_chunk_size": op.query_chunk or op.chunk, "k_chunk_size": op.chunk, "exp_approx_mode": False}
    config = _config("ATTENTION", "SDPAProgramConfig", target_of(op).grid, sizes)
    return ttnn_call(op, name, {"chunk": None, "query_chunk": None, "program_config": config})
