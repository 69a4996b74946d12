"""The Python for convolution and pooling, whose settings ttnn takes in objects of their own."""

from __future__ import annotations

from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.emit.calls import (
    TTNN_CONSTANTS,
    Code,
    Constant,
    Namer,
    call,
    compute_config,
    result_config,
    target_of,
    ttnn_call,
)


def _settings(stem: str, kind: str, settings: list[str]) -> Constant:
    return Constant(stem, "ttnn.{}(\n{})".format(kind, "".join(f"    {setting},\n" for setting in settings)))


def _conv_config(op: tt.ConvGeometry) -> Constant:
    raw = tt.DType.F32 if dtype_of(op.operands[0]) == tt.DType.F32 else tt.DType.BF16
    settings = [f"weights_dtype={TTNN_CONSTANTS[(isinstance(op, tt.ConvolutionOp) and op.weights_dtype) or raw]}"]
    if isinstance(op, tt.ConvolutionOp) and op.activation:
        settings.append(f"activation={tt.PRODUCT_ACTIVATIONS[op.activation]}")
    if op.shard_layout:
        settings.append(f"shard_layout=ttnn.TensorMemoryLayout.{op.shard_layout.upper()}_SHARDED")
        # The arrangement of the weights depends on how the channels are spread, and height shards have them all.
        keeps_shards = (op.shard_layout, tt.spec_of(op.operands[0]).memory) == ("height", tt.Memory.L1_HEIGHT_SHARDED)
        if not keeps_shards or op.is_transposed:  # Its result has more pixels, which may fill more cores.
            settings.append("reshard_if_not_optimal=True")
    if op.block_rows:
        settings.append(f"act_block_h_override={op.block_rows}")
    if op.double_buffered:
        settings += ("enable_act_double_buffer=True", "enable_weights_double_buffer=True")
        if not op.is_transposed:  # That kernel ignores the setting, although its weights are arranged for it.
            settings.append("full_inner_dim=True")  # A core in blocks passes on whole windows at a time.
    # The tables of windows would need L1 that is set aside when the device opens, and fill it (tt-metal#26109).
    # Folding the stride into the kernel fails for an image given as rows (tt-metal#30985).
    settings += ("config_tensors_in_dram=True", "reallocate_halo_output=False", "enable_kernel_stride_folding=False")
    return _settings("CONV", "Conv2dConfig", settings)


@call.register
def _convolution(op: tt.ConvGeometry, name: Namer) -> str:
    # These arguments go into `conv_config` instead, and `compute_kernel_config` has another name here.
    changes: dict[str, Any] = dict.fromkeys(
        ("shard_layout", "block_rows", "double_buffered", "weights_dtype", "activation")
    )
    changes |= {"device": Code("device"), "conv_config": _conv_config(op)}
    changes |= {"compute_kernel_config": None, "compute_config": compute_config(op, sums_in_l1=bool(op.shard_layout))}
    if isinstance(op, tt.PrepareConvOp):
        changes["input_dtype"] = Code(TTNN_CONSTANTS[op.input_dtype or dtype_of(op.operands[0])])
        changes |= {
            "dtype": None,
            "output_dtype": op.argument("result_dtype") and Code(TTNN_CONSTANTS[op.argument("result_dtype")]),
        }
    if op.shard_layout:
        changes["dram_slice_config" if op.is_transposed else "slice_config"] = Code("ttnn.Conv2dL1FullSliceConfig")
    if isinstance(op, tt.PrepareConvOp) and op.weights_dtype:  # Asked for bfloat8, most preparations fail.
        return f"ttnn.typecast({ttnn_call(op, name, changes)}, {TTNN_CONSTANTS[op.weights_dtype]})"
    return ttnn_call(op, name, changes)


@call.register
def _conv3d(op: tt.Conv3dOp, name: Namer) -> str:
    """ttnn takes and gives five dimensions. The reshapes are views."""
    dtype = Code(TTNN_CONSTANTS[dtype_of(op.result)])
    blocks = dict(zip(("T_out", "H_out", "W_out"), op.pixel_block, strict=True)) | {
        "C_in": op.in_block,
        "C_out": op.out_block,
    }
    settings = [f"weights_dtype={dtype}", *(f"{key}_block={size}" for key, size in blocks.items())]
    settings.append(f"compute_with_storage_grid_size=ttnn.CoreCoord{target_of(op).grid}")
    volumes = [op.batch_size, *op.input_size, shape_of(op.input_tensor)[-1]]
    changes: dict[str, Any] = dict.fromkeys(("batch_size", "input_size", "in_block", "out_block", "pixel_block"))
    changes |= {"input_tensor": Code(f"ttnn.reshape({name(op.input_tensor)}, {volumes})"), "dtype": dtype}
    changes |= {"output_channels": op.out_channels, "config": _settings("CONV3D", "Conv3dConfig", settings)}
    return f"ttnn.reshape({ttnn_call(op, name, changes)}, {list(shape_of(op.result))})"


@call.register
def _upsample_bilinear(op: tt.UpsampleBilinearOp, name: Namer) -> str:
    return ttnn_call(op, name, {"memory_config": result_config(op)})  # By default the result stays in shards.


@call.register
def _pool(op: tt.PoolOp, name: Namer) -> str:
    if tt.spec_of(op.input).memory != tt.Memory.DRAM:
        return ttnn_call(op, name)
    # ttnn gives [N, H, W, C] when it has to work in slices. The reshape is a view.
    return f"ttnn.reshape({ttnn_call(op, name)}, {list(shape_of(op.result))})"
