"""Finds the first op that loses accuracy, in the program as it runs: with its fusions, layouts and loops.

The device runs once and its values are kept. PyTorch then runs the aten module twice: by itself, which gives the error
so far, and with the device's value in place of each of its own, which gives the error that each op adds.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import is_side_effect_free

from ttc.check.counterparts import lower_with_counterparts
from ttc.check.probing import download, error_of, run_probed
from ttc.check.reproducer import Reproducer, calls_behind
from ttc.dialects import aten, tt
from ttc.dialects.control import ControlOp
from ttc.dialects.module import weight_name
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import dtype_of
from ttc.dialects.text import parse
from ttc.driver.compiler import build
from ttc.driver.options import Options
from ttc.progress import stage
from ttc.runtime.devices import Device
from ttc.shipping.snapshot import Snapshot

# The most that rounding adds in one step, by the narrowest dtype in it.
_ROUNDING = {tt.DType.BF4: 0.3, tt.DType.BF8: 5e-2, tt.DType.BF16: 2e-2, tt.DType.F32: 5e-3}
_JUMP = 3  # How many times its operands' error an op must have, to be said to magnify it.
_LOOP_BYTES = 2**30  # The most that is kept of the values from a loop's later iterations.
_RESHAPES = ("view", "_unsafe_view", "reshape", "expand", "unsqueeze", "squeeze")
_REARRANGING = (*_RESHAPES, "permute", "transpose", "t", "clone")


@dataclass(frozen=True)
class Culprit:
    """The op at which the error jumps."""

    origin: Origin
    kind: str  # "adds": it is wrong for its own operands. "magnifies": it is right for them, and sensitive to them.
    run: int  # Counted from 1; a loop runs an op many times.
    error_before: float
    error_after: float
    own_error: float
    calls: tuple[str, ...]
    fused_with: tuple[Origin, ...]


@dataclass(frozen=True)
class Accuracy:
    """What `--accuracy` finds."""

    compared: int  # How many values.
    complete: bool  # Whether every iteration of each loop was compared.
    own_errors: dict[Origin, float]  # The largest of each op, in descending order.
    culprit: Culprit | None
    reproducer: Reproducer | None


@dataclass(frozen=True)
class _Step:
    """The comparison of one value with PyTorch's, in one run of its op."""

    value: OpResult  # In the compiled module.
    run: int
    error: float
    expected: torch.Tensor | None  # PyTorch's value, only for the first error that rounding does not explain.


def _depth(op: Operation) -> int:
    """How many loops and branches are around the op."""
    parent = op.parent_op()
    return _depth(parent) + 1 if isinstance(parent, ControlOp) else 0


def _run_of(value: OpResult, aten_run: int) -> int:
    """Which run of a compiled value goes with this run of its aten op. What was hoisted out of loops runs once."""
    return aten_run if _depth(value.op) else 1


def _is_compared(op: Operation) -> bool:
    """Not uploads and weights, which PyTorch made, nor filled padding, which a download would spoil."""
    if isinstance(op, aten.AtenOp):
        return aten.ONCE not in op.attributes
    return not isinstance(op, tt.FromTorchOp | tt.FillPaddingOp)


class _Comparison:
    """Compares each value of the compiled module that equals an aten value with what PyTorch gives for that."""

    def __init__(self, snapshot: Snapshot, options: Options, device: Device) -> None:
        self._snapshot, self._device = snapshot, device
        self._aten = parse(build(snapshot.imported(), options, device).compiled.aten, verified=False)
        self._legal, counterparts = lower_with_counterparts(self._aten, options.pipeline)
        # A value hoisted out of all its loops matches each run of its aten op. One hoisted out of some is skipped.
        results = (x for op in self._legal.walk() if _is_compared(op) for x in op.results if x in counterparts)
        self._counterparts = {
            x: counterparts[x] for x in results if _depth(x.op) in (0, _depth(counterparts[x].value.op))
        }
        self._compiled_values: dict[SSAValue, list[OpResult]] = defaultdict(list)  # By aten value.
        for value, counterpart in self._counterparts.items():
            self._compiled_values[counterpart.value].append(value)
        self._random = {
            x for x in self._counterparts if any(op.draws_random_numbers for op in self._aten_ops_behind(x)[0])
        }
        self._recorded: dict[SSAValue, list[torch.Tensor]] = defaultdict(list)  # The device's values, for each run.
        self.complete = self._record()
        self.own = self._compare(isolated=True)
        self._so_far = {(step.value, step.run): step.error for step in self._compare(isolated=False)}

    def _record(self) -> bool:
        """Run on the device and keep its values. Gives whether there was room for them all."""
        room = _LOOP_BYTES

        def keep(op: Operation, results: list[Any], _: list[Any]) -> None:
            nonlocal room
            for value, result in zip(op.results, results, strict=True):
                is_first_run = value not in self._recorded
                if value in self._counterparts and (is_first_run or room > 0):
                    tensor = self._counterparts[value].arrange(download(result, self._device))
                    self._recorded[value].append(tensor)
                    if not is_first_run:
                        room -= tensor.nbytes

        run_probed(self._legal, self._snapshot, self._device, dict.fromkeys(x.op for x in self._counterparts), keep)
        return room > 0

    def _calls(self, value: OpResult) -> list[tt.TtOp]:
        return calls_behind(value, self._legal, self._counterparts)

    def _limit(self, value: OpResult) -> float:
        """The error that rounding explains in the calls behind a value. Work on integers alone is exact."""
        calls = self._calls(value)
        dtypes = {dtype_of(x) for op in calls for x in (*op.operands, *op.results) if not tt.is_prepared(x)}
        dtypes |= {op.arguments.get("weights_dtype", "") for op in calls}
        return next((limit for dtype, limit in _ROUNDING.items() if dtype in dtypes), 0)

    def _compare(self, *, isolated: bool) -> list[_Step]:
        """Run the aten module in PyTorch. If `isolated`, each op gets the device's operands in place of PyTorch's."""
        steps: list[_Step] = []
        runs: Counter[Operation] = Counter()
        has_fault = False

        def compare_value(value: OpResult, run: int, want: torch.Tensor) -> torch.Tensor:
            """Note the step, and give the tensor with which PyTorch goes on."""
            nonlocal has_fault
            got = self._recorded[value][run - 1]
            can_be_wrong = isinstance(value.op, tt.TtOp) and value not in self._random
            error = error_of(got, want) if can_be_wrong else 0
            is_first_fault = isolated and not has_fault and error > 0 and error > self._limit(value)
            steps.append(_Step(value, run, error, want if is_first_fault else None))
            has_fault |= is_first_fault
            may_be_a_wrong_index = has_fault and not want.is_floating_point()  # PyTorch would raise an error.
            if value in self._random or (isolated and not may_be_a_wrong_index):
                return got.to(want.dtype).contiguous()
            return want

        def compare(op: Operation, results: list[Any], _: list[Any]) -> None:
            runs[op] += 1
            for result in op.results:
                for value in self._compiled_values.get(result, ()):
                    run = _run_of(value, runs[op])
                    if run <= len(self._recorded[value]):
                        results[result.index] = compare_value(value, run, results[result.index])

        ops = dict.fromkeys(counterpart.value.op for counterpart in self._counterparts.values())
        run_probed(self._aten, self._snapshot, self._device, ops, compare)
        return steps

    def origin(self, step: _Step) -> Origin:
        return Origin.of(step.value.op)

    def _aten_ops_behind(self, result: OpResult) -> tuple[list[aten.AtenOp], list[OpResult]]:
        """The aten ops behind a result, and the compared values that they start from."""
        ops, starts = [cast(aten.AtenOp, self._counterparts[result].value.op)], []
        for op in ops:
            for value in op.operands:
                if self._compiled_values.get(value):
                    starts.append(self._compiled_values[value][0])
                elif isinstance(value.owner, aten.AtenOp) and value.owner not in ops and not _is_constant(value):
                    ops.append(value.owner)
        return ops[::-1], starts

    def _error_before(self, step: _Step) -> float:
        """The largest error so far in the values from which the step starts."""
        _, starts = self._aten_ops_behind(step.value)
        return max((self._so_far.get((value, _run_of(value, step.run)), 0) for value in starts), default=0)

    def _culprit(self, step: _Step, kind: str) -> Culprit:
        aten_ops, _ = self._aten_ops_behind(step.value)
        origins = [Origin.of(op) for op in aten_ops if op.name.split(".")[1] not in _REARRANGING]
        return Culprit(
            origin=self.origin(step),
            kind=kind,
            run=step.run,
            error_before=self._error_before(step),
            error_after=self._so_far.get((step.value, step.run), step.error),
            own_error=step.error,
            calls=tuple(dict.fromkeys(f"ttnn.{op.ttnn}" for op in self._calls(step.value))),
            fused_with=tuple(dict.fromkeys(origin for origin in origins if origin != self.origin(step))),
        )

    def _reproducer(self, step: _Step, expected: torch.Tensor) -> Reproducer:
        made = Reproducer(
            self._calls(step.value), step.value, self._counterparts[step.value], expected, self._limit(step.value)
        )
        made.gather(self._legal, self._snapshot, self._device, step.run)
        return made

    def fault(self) -> tuple[Culprit, Reproducer] | None:
        """The first op that is wrong for its own operands."""
        for step in self.own:
            if step.expected is not None:
                return self._culprit(step, "adds"), self._reproducer(step, step.expected)
        return None

    def magnifiers(self, tolerance: float) -> Iterator[Culprit]:
        """The ops that are right for their operands, but raise those operands' error above the tolerance."""
        for step in self.own:
            error = self._so_far.get((step.value, step.run), 0)
            if error > tolerance and error > _JUMP * self._error_before(step):
                yield self._culprit(step, "magnifies")


def _is_constant(value: SSAValue, depth: int = 4) -> bool:
    """Whether it is a weight, or a few ops away from weights alone."""
    if not isinstance(value.owner, aten.AtenOp):
        return weight_name(value) is not None
    op = value.owner
    return depth > 0 and is_side_effect_free(op) and all(_is_constant(x, depth - 1) for x in op.operands)


def find_loss(snapshot: Snapshot, options: Options, device: Device, tolerance: float | None) -> Accuracy:
    """Compare each op with PyTorch. Pass `tolerance` if the outputs exceed it, to look for the op that causes that."""
    snapshot, options = snapshot.with_host_inputs(), replace(options, trace=False, dump_ir=None)
    with stage("comparing each op with PyTorch"):
        comparison = _Comparison(snapshot, options, device)
        culprit, reproducer = comparison.fault() or (None, None)
        if culprit and culprit.fused_with and options.opt_level:  # Unfused, one of those ops may show it alone.
            unfused = _Comparison(snapshot, replace(options, opt_level=0), device)
            part, its_reproducer = unfused.fault() or (None, None)
            if part and part.origin in (culprit.origin, *culprit.fused_with):
                culprit, reproducer = part, its_reproducer
        elif culprit is None and tolerance is not None:
            culprit = next(comparison.magnifiers(tolerance), None)
    own_errors: dict[Origin, float] = {}
    for step in sorted(comparison.own, key=lambda step: -step.error):
        own_errors.setdefault(comparison.origin(step), step.error)
    return Accuracy(len(comparison.own), comparison.complete, own_errors, culprit, reproducer)
