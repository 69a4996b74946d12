"""What a compiled program does, for people to read."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.module import FORWARD, PREPARE, functions
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import shape_of
from ttc.errors import printable
from ttc.passes.analysis.memory_use import memory_use
from ttc.passes.analysis.time import kernel_times

_SLOWEST = 5  # How many ops the report names.


def in_units(size: float) -> str:
    """A number of bytes, as in "1.5 MB"."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.1f} kB"


@dataclass(frozen=True)
class Fallback:
    """An op that PyTorch runs on each call."""

    op: str
    module: str
    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{Origin(self.op, self.module, self.file, self.line)}: {printable(self.reason)}"


@dataclass(frozen=True)
class SlowOp:
    """The user's op on one source line, over all the modules that run that line."""

    op: str
    file: str
    line: int
    estimate_ms: float

    def __str__(self) -> str:
        return f"{self.estimate_ms:.3f} ms  {Origin(self.op, '', self.file, self.line)}"


@dataclass(frozen=True)
class Report:
    device: str
    target: str
    ops: dict[str, int]  # The ttnn calls of the program, by name. One in a loop counts once.
    fallbacks: tuple[Fallback, ...]
    rounded: tuple[str, ...]  # The float32 ops that run in bfloat16 for want of a kernel.
    weight_bytes: int
    activation_bytes: int  # The most that are alive at once, without ttnn's own scratch buffers.
    dram_bytes: int  # The peak, with the weights.
    l1_bytes: int  # The peak in each core.
    chips: int  # On a mesh, the sizes above are for one chip.
    split: tuple[str, ...]  # The inputs and weights of which each chip has a share.
    estimate_ms: float  # Of the kernels' time on one chip. It is no measurement.
    slowest: tuple[SlowOp, ...]

    def __str__(self) -> str:
        calls = ", ".join(f"{name} {count}" for name, count in self.ops.items())
        mesh = f", {self.chips} chips, each with" if self.chips > 1 else ""
        lines = [
            f"device       {self.device} {self.target}{mesh}",
            f"ttnn calls   {sum(self.ops.values())}: {calls}",
            f"memory       {in_units(self.weight_bytes)} of weights, {in_units(self.activation_bytes)} of activations",
            f"estimate     {self.estimate_ms:.3f} ms on the chip, not measured",
            *(f"  {entry}" for entry in self.slowest),
        ]
        lists: dict[str, Sequence[object]] = {"fallbacks": self.fallbacks, "to bfloat16": self.rounded}
        if self.chips > 1:
            lists["split"] = self.split
        for title, entries in lists.items():
            lines += [f"{title:12} {len(entries) or 'none'}", *(f"  {entry}" for entry in entries)]
        return "\n".join(lines)


def _resident_bytes(value: SSAValue) -> int:
    """What a result of @prepare takes on the device. A prepared weight counts as large as the raw one."""
    if isinstance(value.owner, tt.PrepareConvOp):
        raw = tt.spec_of(value.owner.operands[0])
        return raw._replace(dtype=value.owner.weights_dtype or raw.dtype).nbytes
    return tt.spec_of(value).nbytes if tt.is_ttnn(value) else 0


def _describe_split(upload: tt.FromTorchOp) -> str:
    return f"{list(shape_of(upload.input))} into {list(upload.shape)}, for {Origin.of(upload)}"


def _by_line(times: Mapping[tt.TtOp, float]) -> list[SlowOp]:
    """The slowest first."""
    totals: dict[tuple[str, str, int], float] = defaultdict(float)
    for op, time in times.items():
        origin = Origin.of(op)
        totals[origin.op, origin.file, origin.line] += time / 1e6
    return sorted((SlowOp(*key, time) for key, time in totals.items() if time), key=lambda x: -x.estimate_ms)


_ON_THE_HOST = (tt.SplitComplexOp, tt.JoinComplexOp, tt.VisiblePrefixOp)


def make_report(module: ModuleOp, device: str) -> Report:
    found = functions(module)
    forward = list(found[FORWARD].walk())
    calls = (op for op in forward if isinstance(op, tt.TtOp) and not isinstance(op, _ON_THE_HOST))
    ops = Counter(op.ttnn for op in calls if op.results)
    fallbacks = (
        Fallback(**vars(Origin.of(op)), reason=op.fallback_reason)
        for op in forward
        if isinstance(op, aten.AtenOp) and op.fallback_reason
    )
    rounded = (str(Origin.of(op)) for op in module.walk() if tt.ROUNDED in op.attributes)
    returned = found[PREPARE].body.block.last_op
    weight_bytes = sum(map(_resident_bytes, returned.operands)) if returned else 0
    usage, by_line = memory_use(module), _by_line(kernel_times(module))
    split = (_describe_split(op) for op in module.walk() if isinstance(op, tt.FromTorchOp) and op.parts)
    return Report(
        device=device,
        target=tt.target_of(module).name,
        ops=dict(ops.most_common()),
        fallbacks=tuple(dict.fromkeys(fallbacks)),
        rounded=tuple(dict.fromkeys(rounded)),
        weight_bytes=weight_bytes,
        activation_bytes=max(x.total for x in usage),
        dram_bytes=weight_bytes + max(x.dram for x in usage),
        l1_bytes=max(x.l1 for x in usage),
        chips=tt.target_of(module).chips,
        split=tuple(dict.fromkeys(split)),
        estimate_ms=sum(x.estimate_ms for x in by_line),
        slowest=tuple(by_line[:_SLOWEST]),
    )
