"""What a compiled program does, for people to read."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.origin import Origin
from ttc.dialects.program import FORWARD, PREPARE, functions


@dataclass(frozen=True)
class Fallback:
    """An op that PyTorch runs on each call."""

    op: str
    module: str
    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{Origin(self.op, self.module, self.file, self.line)}: {self.reason}"


@dataclass(frozen=True)
class Report:
    device: str
    target: str
    ops: dict[str, int]  # The ttnn calls of the program, by name. One in a loop counts once.
    fallbacks: tuple[Fallback, ...]
    rounded: tuple[str, ...]  # The float32 ops that run in bfloat16 for want of a kernel.
    weight_bytes: int
    activation_bytes: int  # The most that are alive at once, without ttnn's own scratch buffers.

    def __str__(self) -> str:
        calls = ", ".join(f"{name} {count}" for name, count in self.ops.items())
        weights, activations = self.weight_bytes / 1e6, self.activation_bytes / 1e6
        lines = [
            f"device       {self.device} {self.target}",
            f"ttnn calls   {sum(self.ops.values())}: {calls}",
            f"memory       {weights:.1f} MB of weights, {activations:.1f} MB of activations",
        ]
        for title, entries in (("fallbacks", self.fallbacks), ("to bfloat16", self.rounded)):
            lines += [f"{title:12} {len(entries) or 'none'}", *(f"  {entry}" for entry in entries)]
        return "\n".join(lines)


def _resident_bytes(value: SSAValue) -> int:
    if isinstance(value.owner, tt.PrepareConvOp):
        raw = tt.spec_of(value.owner.operands[0])
        return raw._replace(dtype=value.owner.weights_dtype or raw.dtype).nbytes
    return tt.spec_of(value).nbytes if tt.is_ttnn(value) else 0


def _own_bytes(value: SSAValue) -> int:
    spec, op = tt.spec_of(value), value.owner
    return 0 if (isinstance(op, tt.TtOp) and op.is_view) or spec.memory == tt.Memory.HOST else spec.nbytes


def _peak_bytes(block: Block) -> int:
    """A loop's results are alive while it runs, as its carries."""
    live: dict[SSAValue, int] = {}
    total = peak = 0
    for op in block.ops:
        if isinstance(op, tt.DeallocateOp):
            total -= live.pop(op.input, 0)
        for result in filter(tt.is_ttnn, op.results):
            live[result] = _own_bytes(result)
            total += live[result]
        peak = max(peak, total + max((_peak_bytes(region.block) for region in op.regions), default=0))
    return peak


def make_report(module: ModuleOp, device: str) -> Report:
    found = functions(module)
    forward = list(found[FORWARD].walk())
    ops = Counter(op.ttnn for op in forward if isinstance(op, tt.TtOp) and op.results)
    fallbacks = (
        Fallback(**vars(Origin.of(op)), reason=op.fallback_reason)
        for op in forward
        if isinstance(op, aten.AtenOp) and op.fallback_reason
    )
    rounded = (str(Origin.of(op)) for op in module.walk() if tt.ROUNDED in op.attributes)
    returned = found[PREPARE].body.block.last_op
    return Report(
        device=device,
        target=tt.target_of(module).name,
        ops=dict(ops.most_common()),
        fallbacks=tuple(dict.fromkeys(fallbacks)),
        rounded=tuple(dict.fromkeys(rounded)),
        weight_bytes=sum(map(_resident_bytes, returned.operands if returned else ())),
        activation_bytes=_peak_bytes(found[FORWARD].body.block),
    )
