"""The Python for the ops that take a program config, which tells ttnn how the cores share the work."""

from __future__ import annotations

from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.dialects.tt.blocking import best_subblock
from ttc.emit.calls import Code, Constant, Namer, call, compute_config, expression, result_config, target_of, ttnn_call

_PRODUCTS = {"both": "ReuseMultiCast", "lhs": "ReuseMultiCast1D", "rhs": "ReuseMultiCast1D", "none": "Reuse"}


def _config(stem: str, kind: str, grid: tuple[int, ...], *lines: dict[str, Any]) -> Constant:
    settings = [", ".join(f"{key}={value}" for key, value in line.items()) for line in lines]
    text = "".join(f"    {line},\n" for line in (f"compute_with_storage_grid_size={grid}", *settings))
    return Constant(stem, f"ttnn.{kind}(\n{text})")


def _sizes(blocking: tt.Blocking) -> list[dict[str, Any]]:
    return [
        {"per_core_M": blocking.per_core[0], "per_core_N": blocking.per_core[1], "in0_block_w": blocking.block[2]},
        {"out_subblock_h": blocking.subblock[0], "out_subblock_w": blocking.subblock[1]},
    ]


def _rows(shards: tt.Shards) -> dict[str, Any]:
    """For a kernel that works along the rows of its shard."""
    _, subblock = best_subblock(1, shards.width, tt.DType.F32, is_sharded=True)
    return {"block_h": shards.height, "block_w": shards.width, "subblock_w": subblock}


def _product_config(op: tt.ProductOp, blocking: tt.Blocking, grid: tuple[int, int]) -> Constant:
    (height, width, _), multicast = blocking.block, blocking.multicast
    activation = tt.PRODUCT_ACTIVATIONS.get(op.arguments.get("activation", ""))
    lines = _sizes(blocking)
    if multicast != "none":
        direction = {"transpose_mcast": False} if multicast == "both" else {"mcast_in0": multicast == "lhs"}
        lines[1] |= {"out_block_h": height, "out_block_w": width}
        lines.append({**direction, "fuse_batch": not op.is_batched, "fused_activation": activation})
    return _config("PRODUCT", f"MatmulMultiCore{_PRODUCTS[multicast]}ProgramConfig", grid, *lines)


@call.register
def _product(op: tt.ProductOp, name: Namer) -> str:
    changes: dict[str, Any] = dict.fromkeys((*tt.Blocking._fields, "input_shards", "banks"))
    changes |= {flag: op.arguments.get(flag) or None for flag in ("transpose_a", "transpose_b")}
    if op.multicast:
        config = _product_config(op, tt.Blocking(op.multicast, op.per_core, op.block, op.subblock), target_of(op).grid)
        changes |= {"activation": None, "core_grid": None, "program_config": config}
        changes["compute_kernel_config"] = compute_config(op, sums_in_l1=True)
    return ttnn_call(op, name, changes)


@call.register
def _added_product(op: tt.AddmmOp, name: Namer) -> str:
    target = target_of(op)
    (height, width, depth), subblock = op.block, op.blocking(op.as_planned, target).subblock
    sizes = {"M_block_size": height, "K_block_size": depth, "N_block_size": width}
    config = _config(
        "PRODUCT", "MinimalMatmulConfig", target.grid, sizes, {"subblock_h": subblock[0], "subblock_w": subblock[1]}
    )
    changes = {"block": None, "config": config, "compute_kernel_config": compute_config(op, sums_in_l1=True)}
    return ttnn_call(op, name, changes)


@call.register
def _sparse_product(op: tt.SparseMatmulOp, name: Namer) -> str:
    target = target_of(op)
    changes: dict[str, Any] = dict.fromkeys(tt.Blocking._fields)
    changes["program_config"] = _product_config(op, op.blocking(target), op.grid(target))
    return ttnn_call(op, name, changes | {"compute_kernel_config": compute_config(op, sums_in_l1=True)})


@call.register
def _banked_linear(op: tt.BankedLinearOp, name: Namer) -> str:
    sizes = f"per_core_M=1, per_core_N={tt.shards_of(op.result).width}, in0_block_w={op.depth}"
    settings = f"{sizes}, fused_activation={tt.PRODUCT_ACTIVATIONS.get(op.activation)}"
    config = Constant("PRODUCT", f"ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(\n    {settings}\n)")
    changes: dict[str, Any] = dict.fromkeys(("activation", "columns", "banks", "depth"))
    changes |= {"memory_config": result_config(op), "program_config": config}
    return ttnn_call(op, name, changes | {"compute_kernel_config": compute_config(op, sums_in_l1=True)})


@call.register
def _norm(op: tt.NormOp, name: Namer) -> str:
    if (shards := tt.spec_of(op.input).shards) is None:
        return ttnn_call(op, name)
    settings = _rows(shards) | {"inplace": bool(op.overwrites)}
    config = _config("NORM", "LayerNormShardedMultiCoreProgramConfig", shards[:2], settings)
    return ttnn_call(op, name, {"overwrites": None, "program_config": config})


@call.register
def _split_groups(op: tt.SplitGroupsOp, name: Namer) -> str:
    return ttnn_call(op, name, {"cores": None, "memory_config": Code("ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG")})


@call.register
def _heads_product(op: tt.HeadsMatmulOp, name: Namer) -> str:
    blocking = op.blocking
    config = _config("PRODUCT", "MatmulMultiCoreReuseProgramConfig", tt.shards_of(op.result)[:2], *_sizes(blocking))
    return ttnn_call(op, name, {"memory_config": result_config(op), "program_config": config})


@call.register
def _heads_softmax(op: tt.HeadsSoftmaxOp, name: Namer) -> str:
    shards = tt.shards_of(op.result)
    config = _config("SOFTMAX", "SoftmaxShardedMultiCoreProgramConfig", shards[:2], _rows(shards))
    # ttnn's flag says only that the mask has a row for each query.
    return ttnn_call(op, name, {"is_causal_mask": shape_of(op.mask)[-2] > 1, "program_config": config})


@call.register
def _join_heads(op: tt.JoinHeadsOp, name: Namer) -> str:
    return ttnn_call(op, name, {"memory_config": result_config(op)})


@call.register
def _attention(op: tt.AttentionOp, name: Namer) -> str:
    sizes = {"q_chunk_size": op.query_chunk or op.chunk, "k_chunk_size": op.chunk, "exp_approx_mode": False}
    config = _config("ATTENTION", "SDPAProgramConfig", target_of(op).grid, sizes)
    return ttnn_call(op, name, {"chunk": None, "query_chunk": None, "program_config": config})


@call.register
def _decode_attention(op: tt.DecodeAttentionOp, name: Namer) -> str:
    sizes = {"q_chunk_size": tt.TILE_SIZE, "k_chunk_size": op.chunk, "exp_approx_mode": False}
    config = _config("ATTENTION", "SDPAProgramConfig", target_of(op).grid, sizes)
    changes: dict[str, Any] = {"chunk": None, "program_config": config}
    if op.attn_mask is not None and op.is_causal is not False:  # ttnn refuses to get both.
        changes["attn_mask"] = Code(f"None if {expression(op.is_causal, name)} else {name(op.attn_mask)}")
    return ttnn_call(op, name, changes)


@call.register
def _decode_heads(op: tt.DecodeHeadsOp, name: Namer) -> str:
    rows = Code(f"ttnn.reshape({name(op.input)}, {[1, 1, shape_of(op.results[0])[1], shape_of(op.input)[-1]]})")
    return ttnn_call(op, name, {"input": rows, "memory_config": Code("ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG")})
