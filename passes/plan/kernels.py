"""tt-configure-kernels: the cheapest settings for each kernel that lose nothing of its operands' precision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.module import steps_down
from ttc.dialects.tensors import dtype_of, shape_of

_CHUNKS = (128, 64, 32)


def _fidelity(op: tt.TtOp, target: tt.Target) -> str:
    """The matrix unit multiplies the operands' high and low bits in up to four passes.

    Two cover all of a bfloat8 weight, and as many bits of the other operand. The fourth adds about 2**-12 of the
    product, which only float32 can show, and on Wormhole it has a fault when the sums are kept in float32.
    """
    dtypes = {dtype_of(value) for _, value in op.tensors()} | {op.arguments.get("weights_dtype")}
    if tt.DType.BF8 in dtypes:
        return "HiFi2"
    return "HiFi4" if tt.DType.F32 in dtypes and target.name != "wormhole" else "HiFi3"


def _settings(op: tt.TtOp, target: tt.Target, modest: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {"fidelity": _fidelity(op, target)}
    if isinstance(op, tt.LinearOp) and (op.bias or op.activation) and not modest:
        settings["core_grid"] = target.grid
    if isinstance(op, tt.AttentionOp) and not modest:
        # Longer chunks read the keys less often, for as long as each core still gets some queries.
        *batch, queries, _ = shape_of(op.query)
        lengths = [tt.whole_tiles(length) for length in (queries, shape_of(op.key)[-2])]
        fitting = [size for size in _CHUNKS if not any(length % size for length in lengths)]
        busy = [size for size in fitting if batch[0] * batch[1] * lengths[0] // size >= target.cores]
        settings["chunk"] = busy[0] if busy else tt.TILE_SIZE
    return settings


@dataclass(frozen=True)
class ConfigureKernels(ModulePass):
    """Give each op its fidelity, and its best kernel config that ttnn has not rejected."""

    name = "tt-configure-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, steps = tt.target_of(op), steps_down(op)
        for call in op.walk():
            if isinstance(call, tt.TtOp) and call.takes_compute_config:
                call.set_literals(**_settings(call, target, steps[call.location] > 0))
