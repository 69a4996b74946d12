"""What a compiled program does, for people to read."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.module import FORWARD, PREPARE, functions
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import shape_of
from ttc.driver.wording import grouped, in_units, short_place, wrap_at_commas
from ttc.errors import printable
from ttc.passes.analysis.memory_use import memory_use
from ttc.passes.analysis.time import kernel_times

_SLOWEST = 5  # How many ops the report names.


@dataclass(frozen=True)
class Remark:
    """One of the user's ops in one module, and why a report lists it."""

    op: str
    module: str
    file: str
    line: int
    reason: str

    @classmethod
    def on(cls, op: Operation, reason: str = "") -> Self:
        return cls(**vars(Origin.of(op)), reason=reason)

    @property
    def origin(self) -> Origin:
        return Origin(self.op, self.module, self.file, self.line)


class Fallback(Remark):
    """An op that PyTorch runs on each call."""

    def __str__(self) -> str:
        return f"{self.origin}: {printable(self.reason)}"


@dataclass(frozen=True)
class SlowOp:
    """The user's op on one source line, over all the modules that run that line."""

    op: str
    file: str
    line: int
    estimate_ms: float

    @property
    def place(self) -> str:
        return short_place(Origin(self.op, "", self.file, self.line))

    def __str__(self) -> str:
        return f"{self.estimate_ms:.3f} ms  {self.place}"


@dataclass(frozen=True)
class Report:
    device: str
    target: str
    ops: dict[str, int]  # The ttnn calls of the program, by name. One in a loop counts once.
    fallbacks: tuple[Fallback, ...]
    roundings: tuple[Remark, ...]  # The float32 ops that run in bfloat16 for want of a kernel.
    weight_bytes: int
    activation_bytes: int  # The most that are alive at once, without ttnn's own scratch buffers.
    dram_bytes: int  # The peak, with the weights.
    l1_bytes: int  # The peak in each core.
    chips: int  # On a mesh, the sizes above are for one chip.
    splits: tuple[Remark, ...]  # The inputs and weights of which each chip has a share.
    estimate_ms: float  # Of the kernels' time on one chip. It is no measurement.
    slowest: tuple[SlowOp, ...]

    @property
    def rounded(self) -> tuple[str, ...]:
        return tuple(str(x.origin) for x in self.roundings)

    @property
    def split(self) -> tuple[str, ...]:
        return tuple(f"{x.reason}, for {x.origin}" for x in self.splits)

    @property
    def calls(self) -> str:
        """`ops` on one line, after their total."""
        return f"{sum(self.ops.values())}: " + ", ".join(f"{name} {count}" for name, count in self.ops.items())

    def __str__(self) -> str:
        mesh = f", {self.chips} chips, each with" if self.chips > 1 else ""
        lines = [
            f"device       {self.device} {self.target}{mesh}",
            "ttnn calls   " + "\n             ".join(wrap_at_commas(self.calls)),
            f"memory       {in_units(self.weight_bytes)} of weights, {in_units(self.activation_bytes)} of activations",
            f"estimate     {self.estimate_ms:.3f} ms on the chip, not measured",
            *(f"  {entry}" for entry in self.slowest),
        ]
        lists: dict[str, tuple[Remark, ...]] = {"fallbacks": self.fallbacks, "to bfloat16": self.roundings}
        if self.chips > 1:
            lists["split"] = self.splits
        for title, entries in lists.items():
            lines.append(f"{title:12} {len(entries) or 'none'}")
            lines += (f"  {line}" for line in grouped((x.origin, x.reason) for x in entries))
        return "\n".join(lines)


def _resident_bytes(value: SSAValue) -> int:
    """What a result of @prepare takes on the device. A prepared weight counts as large as the raw one."""
    if isinstance(value.owner, tt.PrepareConvOp):
        raw = tt.spec_of(value.owner.operands[0])
        return raw._replace(dtype=value.owner.weights_dtype or raw.dtype).nbytes
    return tt.spec_of(value).nbytes if tt.is_ttnn(value) else 0


def _describe_split(upload: tt.FromTorchOp) -> Remark:
    return Remark.on(upload, f"{list(shape_of(upload.input))} into {list(upload.shape)}")


def _by_line(times: Mapping[tt.TtOp, float]) -> list[SlowOp]:
    """The slowest first."""
    totals: dict[tuple[str, str, int], float] = defaultdict(float)
    for op, time in times.items():
        origin = Origin.of(op)
        totals[origin.op, origin.file, origin.line] += time / 1e6
    return sorted((SlowOp(*key, time) for key, time in totals.items() if time), key=lambda x: -x.estimate_ms)


def make_report(module: ModuleOp, device: str) -> Report:
    found = functions(module)
    forward = list(found[FORWARD].walk())
    ops = Counter(op.ttnn for op in forward if isinstance(op, tt.TtOp) and op.calls_ttnn)
    fallbacks = (
        Fallback.on(op, op.fallback_reason) for op in forward if isinstance(op, aten.AtenOp) and op.fallback_reason
    )
    rounded = (Remark.on(op) for op in module.walk() if tt.ROUNDED in op.attributes)
    returned = found[PREPARE].body.block.last_op
    weight_bytes = sum(map(_resident_bytes, returned.operands)) if returned else 0
    usage, by_line = memory_use(module), _by_line(kernel_times(module))
    split = (_describe_split(op) for op in module.walk() if isinstance(op, tt.FromTorchOp) and op.parts)
    return Report(
        device=device,
        target=tt.target_of(module).name,
        ops=dict(ops.most_common()),
        fallbacks=tuple(dict.fromkeys(fallbacks)),
        roundings=tuple(dict.fromkeys(rounded)),
        weight_bytes=weight_bytes,
        activation_bytes=max(x.total for x in usage),
        dram_bytes=weight_bytes + max(x.dram for x in usage),
        l1_bytes=max(x.l1 for x in usage),
        chips=tt.target_of(module).chips,
        splits=tuple(dict.fromkeys(split)),
        estimate_ms=sum(x.estimate_ms for x in by_line),
        slowest=tuple(by_line[:_SLOWEST]),
    )
