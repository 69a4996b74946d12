"""The Python for convolution and pooling, whose settings ttnn takes in objects of their own."""

from __future__ import annotations

from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.emit.calls import TTNN_CONSTANTS, Code, Constant, Namer, call, compute_config, ttnn_call


def _conv_config(op: tt.ConvGeometry) -> Constant:
    raw = tt.DType.F32 if dtype_of(op.operands[0]) == tt.DType.F32 else tt.DType.BF16
    settings = [f"weights_dtype={TTNN_CONSTANTS[(isinstance(op, tt.Conv2dOp) and op.weights_dtype) or raw]}"]
    if isinstance(op, tt.Conv2dOp) and op.activation:
        settings.append(f"activation={tt.PRODUCT_ACTIVATIONS[op.activation]}")
    if op.shard_layout:
        settings.append(f"shard_layout=ttnn.TensorMemoryLayout.{op.shard_layout.upper()}_SHARDED")
        # The arrangement of the weights depends on how the channels are spread, and height shards have them all.
        if (op.shard_layout, tt.spec_of(op.operands[0]).memory) != ("height", tt.Memory.L1_HEIGHT_SHARDED):
            settings.append("reshard_if_not_optimal=True")
    if op.block_rows:
        settings.append(f"act_block_h_override={op.block_rows}")
    if op.double_buffered:  # With `full_inner_dim`, a core in blocks passes on whole windows at a time.
        settings += ("enable_act_double_buffer=True", "enable_weights_double_buffer=True", "full_inner_dim=True")
    # The tables of windows would need L1 that is set aside when the device opens, and fill it (tt-metal#26109).
    # Folding the stride into the kernel fails for an image given as rows (tt-metal#30985).
    settings += ("config_tensors_in_dram=True", "reallocate_halo_output=False", "enable_kernel_stride_folding=False")
    return Constant("CONV", "ttnn.Conv2dConfig(\n{})".format("".join(f"    {setting},\n" for setting in settings)))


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
        changes["slice_config"] = Code("ttnn.Conv2dL1FullSliceConfig")
    if isinstance(op, tt.PrepareConvOp) and op.weights_dtype:  # Asked for bfloat8, most preparations fail.
        return f"ttnn.typecast({ttnn_call(op, name, changes)}, {TTNN_CONSTANTS[op.weights_dtype]})"
    return ttnn_call(op, name, changes)


@call.register
def _pool(op: tt.PoolOp, name: Namer) -> str:
    if tt.spec_of(op.input).memory != tt.Memory.DRAM:
        return ttnn_call(op, name)
    # ttnn gives [N, H, W, C] when it has to work in slices. The reshape is a view.
    return f"ttnn.reshape({ttnn_call(op, name)}, {list(shape_of(op.result))})"
