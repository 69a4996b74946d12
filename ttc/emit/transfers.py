"""The Python for uploads, downloads, and moves between memories and between chips."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_float, is_number, shape_of
from ttc.emit.calls import TTNN_CONSTANTS, Namer, call, result_config, target_of, ttnn_call


def _tensor_to_upload(op: tt.FromTorchOp, name: Namer) -> str:
    """The op's input as a torch tensor of the shape that ttnn needs. The chips' shares are stacked along dim 0."""
    source, dtype = name(op.input), dtype_of(op.input)
    if is_number(op.input):
        dtype = "f32" if is_float(op.dtype) else "i64"
        source = f"torch.tensor({source}, dtype=torch.{TORCH_DTYPES[dtype]})"
    if dtype == "i64":
        source = f"to_int32({source})"
    if op.saturate:
        source = f"to_bfloat16({source})"
    shape = list(op.shape)
    if op.parts:
        outer, units = op.parts
        chips = target_of(op).chips
        shape[0] *= chips
        if (outer, units) != (1, chips):
            return f"to_shares({source}, {outer}, {units}, {chips}).reshape({shape})"
    return source if list(shape_of(op.input)) == shape else f"{source}.reshape({shape})"


@call.register
def _from_torch(op: tt.FromTorchOp, name: Namer) -> str:
    arguments = [
        _tensor_to_upload(op, name),
        f"dtype={TTNN_CONSTANTS[op.dtype]}",
        f"layout={TTNN_CONSTANTS[op.layout]}",
    ]
    if op.parts:
        arguments.append("mesh_mapper=ttnn.ShardTensorToMesh(device, 0)")
    if op.memory != tt.Memory.HOST:
        arguments.append("device=device")
    if op.memory == tt.Memory.L1:
        arguments.append(f"memory_config={TTNN_CONSTANTS[op.memory]}")
    return f"ttnn.from_torch({', '.join(arguments)})"


@call.register
def _to_torch(op: tt.ToTorchOp, name: Namer) -> str:
    source, chips = name(op.input), target_of(op).chips
    if op.parts:
        outer, units = op.parts
        text = f"ttnn.to_torch({source}, mesh_composer=ttnn.ConcatMeshToTensor(device, 0))"
        if (outer, units) != (1, chips):
            text = f"from_shares({text}, {outer}, {units}, {chips})"
    elif chips > 1:  # Every chip has the same tensor.
        text = f"ttnn.to_torch(ttnn.get_device_tensors({source})[0])"
    else:
        text = f"ttnn.to_torch({source})"
    if shape_of(op.input) != op.shape or op.parts:
        text += f".reshape({list(op.shape)})"
    if dtype_of(op.input) != op.dtype:
        text += f".to(torch.{TORCH_DTYPES[op.dtype]})"
    return text


@call.register
def _to_memory(op: tt.ToMemoryOp, name: Namer) -> str:
    if op.memory == tt.Memory.HOST:
        return f"ttnn.from_device({name(op.input)})"
    if tt.spec_of(op.input).memory == tt.Memory.HOST:
        return f"ttnn.to_device({name(op.input)}, device, memory_config={TTNN_CONSTANTS[op.memory]})"
    return ttnn_call(op, name, {"memory": result_config(op)})


@call.register
def _between_chips(op: tt.MeshOp, name: Namer) -> str:
    return ttnn_call(op, name, {"chips": None})
