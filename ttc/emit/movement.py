"""The Python for the ops that reshape, cut, join or pad tensors."""

from __future__ import annotations

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.emit.calls import Code, Namer, call, optional_config, python_call, ttnn_call


@call.register
def _reshape(op: tt.ReshapeOp, name: Namer) -> str:
    return ttnn_call(op, name, {"memory_config": None if op.is_view else optional_config(op)})


@call.register
def _extend_rows(op: tt.ExtendRowsOp, name: Namer) -> str:
    result = tt.spec_of(op.result)
    return f"ttnn.reshape({name(op.input)}, ttnn.Shape({list(result.shape)}), ttnn.Shape({list(result.padded_shape)}))"


@call.register
def _slice_tiles(op: tt.SliceTilesOp, name: Namer) -> str:
    """ttnn takes the length as one of `num_devices` equal parts, and its kernel never reads the ends."""
    parts = shape_of(op.input)[2] // tt.TILE_SIZE
    bounds = Code(f"{name(op.starts)}, {name(op.starts)}")
    return ttnn_call(op, name, {"starts": bounds, "slice_dim": 2, "num_devices": parts})


@call.register
def _pad(op: tt.PadOp, name: Namer) -> str:
    arguments = [(None, op.input), (None, Code(list(op.full_padding))), (None, 0)]
    placed = [("memory_config", place)] if (place := optional_config(op)) else []
    return python_call("ttnn.pad", [*arguments, *placed], name)


@call.register
def _concat(op: tt.ConcatOp, name: Namer) -> str:
    return ttnn_call(op, name, {"layout": None})


@call.register
def _to_heads(op: tt.ToHeadsOp, name: Namer) -> str:
    return f"{ttnn_call(op, name)}[0]"  # The keys and the values that ttnn gives too are empty.
