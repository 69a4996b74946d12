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

from ttc.check.probing import download, error_of, run_probed
from ttc.check.reproducer import Reproducer, calls_behind
from ttc.check.twins import lower_with_twins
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
_ROUNDING = {tt.DType.BF8: 5e-2, tt.DType.BF16: 2e-2, tt.DType.F32: 5e-3}
_JUMP = 3  # How many times its operands' error an op must have, to be said to magnify it.
_LOOP_BYTES = 2**30  # Of values from runs after an op's first.
_REARRANGING = (
    "view",
    "_unsafe_view",
    "reshape",
    "permute",
    "transpose",
    "t",
    "clone",
    "expand",
    "unsqueeze",
    "squeeze",
)


@dataclass(frozen=True)
class Culprit:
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
    compared: int
    complete: bool  # Whether every iteration of each loop was.
    own_errors: dict[Origin, float]  # The largest of each op, in descending order.
    culprit: Culprit | None
    reproducer: Reproducer | None


@dataclass(frozen=True)
class _Step:
    value: OpResult  # In the compiled module.
    run: int
    error: float
    expected: torch.Tensor | None  # Kept for the first that rounding does not explain.


def _depth(op: Operation) -> int:
    parent = op.parent_op()
    return _depth(parent) + 1 if isinstance(parent, ControlOp) else 0


def _is_worth_a_look(op: Operation) -> bool:
    """Uploads and weights are as PyTorch made them, and a download would spoil padding that was just filled."""
    if isinstance(op, aten.AtenOp):
        return aten.ONCE not in op.attributes
    return not isinstance(op, tt.FromTorchOp | tt.FillPaddingOp)


class _Comparison:
    def __init__(self, snapshot: Snapshot, options: Options, device: Device) -> None:
        self._snapshot, self._device = snapshot, device
        self._aten = parse(build(snapshot.imported(), options, device).compiled.aten, verified=False)
        self._legal, twins = lower_with_twins(self._aten, options.pipeline)
        # A value that has left every loop stands for each run of its twin. One that has left only some is passed over.
        results = (x for op in self._legal.walk() if _is_worth_a_look(op) for x in op.results if x in twins)
        self._twins = {x: twins[x] for x in results if _depth(x.op) in (0, _depth(twins[x].value.op))}
        self._copies: dict[SSAValue, list[OpResult]] = defaultdict(list)  # By aten value.
        for value, twin in self._twins.items():
            self._copies[twin.value].append(value)
        self._random = {x for x in self._twins if any(op.draws_random_numbers for op in self._span(x)[0])}
        self.complete, self._seen = True, defaultdict[SSAValue, list[torch.Tensor]](list)
        self._record()
        self.own = self._compare(following=True)
        self._so_far = {(step.value, step.run): step.error for step in self._compare(following=False)}

    def _record(self) -> None:
        room = _LOOP_BYTES

        def keep(op: Operation, results: list[Any], _: list[Any]) -> None:
            nonlocal room
            for value, result in zip(op.results, results, strict=True):
                if value in self._twins and (room > 0 or value not in self._seen):
                    self._seen[value].append(tensor := self._twins[value].arrange(download(result, self._device)))
                    room -= tensor.nbytes if len(self._seen[value]) > 1 else 0

        run_probed(self._legal, self._snapshot, self._device, dict.fromkeys(x.op for x in self._twins), keep)
        self.complete = room > 0

    def _calls(self, value: OpResult) -> list[tt.TtOp]:
        return calls_behind(value, self._legal, self._twins)

    def _limit(self, value: OpResult) -> float:
        """Work on integers alone is exact."""
        calls = self._calls(value)
        dtypes = {dtype_of(x) for op in calls for x in (*op.operands, *op.results) if not tt.is_prepared(x)}
        dtypes |= {op.arguments.get("weights_dtype", "") for op in calls}
        return next((limit for dtype, limit in _ROUNDING.items() if dtype in dtypes), 0)

    def _compare(self, *, following: bool) -> list[_Step]:
        steps, runs, found = list[_Step](), Counter[Operation](), False

        def compare(op: Operation, results: list[Any], _: list[Any]) -> None:
            nonlocal found
            runs[op] += 1
            for index, value in ((x.index, copy) for x in op.results for copy in self._copies.get(x, ())):
                run = runs[op] if _depth(value.op) else 1
                if run > len(self._seen[value]):
                    continue
                got, want = self._seen[value][run - 1], results[index]
                is_given = not isinstance(value.op, tt.TtOp) or value in self._random
                error = 0 if is_given else error_of(got, want)
                is_first = following and not found and error > 0 and error > self._limit(value)
                steps.append(_Step(value, run, error, want if is_first else None))
                found |= is_first
                if value in self._random or (
                    following and (want.is_floating_point() or not found)
                ):  # A wrong index would be an error.
                    results[index] = got.to(want.dtype).contiguous()

        ops = dict.fromkeys(twin.value.op for twin in self._twins.values())
        run_probed(self._aten, self._snapshot, self._device, ops, compare)
        return steps

    def origin(self, step: _Step) -> Origin:
        return Origin.of(step.value.op)

    def _span(self, result: OpResult) -> tuple[list[aten.AtenOp], list[OpResult]]:
        """The aten ops behind a result, and the compared values that they start from."""
        ops, starts = [cast(aten.AtenOp, self._twins[result].value.op)], []
        for op in ops:
            for value in op.operands:
                if self._copies.get(value):
                    starts.append(self._copies[value][0])
                elif isinstance(value.owner, aten.AtenOp) and value.owner not in ops and not _is_constant(value):
                    ops.append(value.owner)
        return ops[::-1], starts

    def _error_before(self, step: _Step) -> float:
        keys = ((value, step.run if _depth(value.op) else 1) for value in self._span(step.value)[1])
        return max((self._so_far.get(key, 0) for key in keys), default=0)

    def _culprit(self, step: _Step, kind: str) -> Culprit:
        computing = (op for op in self._span(step.value)[0] if op.name.split(".")[1] not in _REARRANGING)
        others = tuple(dict.fromkeys(origin for origin in map(Origin.of, computing) if origin != self.origin(step)))
        errors = self._error_before(step), self._so_far.get((step.value, step.run), step.error), step.error
        calls = tuple(dict.fromkeys(f"ttnn.{op.ttnn}" for op in self._calls(step.value)))
        return Culprit(self.origin(step), kind, step.run, *errors, calls, others)

    def _reproducer(self, step: _Step, expected: torch.Tensor) -> Reproducer:
        made = Reproducer(
            self._calls(step.value), step.value, self._twins[step.value], expected, self._limit(step.value)
        )
        made.gather(self._legal, self._snapshot, self._device, step.run)
        return made

    def fault(self) -> tuple[Culprit, Reproducer] | None:
        for step in self.own:
            if step.expected is not None:
                return self._culprit(step, "adds"), self._reproducer(step, step.expected)
        return None

    def magnifiers(self, tolerance: float) -> Iterator[Culprit]:
        for step in self.own:
            if (
                error := self._so_far.get((step.value, step.run), 0)
            ) > tolerance and error > _JUMP * self._error_before(step):
                yield self._culprit(step, "magnifies")


def _is_constant(value: SSAValue, depth: int = 4) -> bool:
    """Whether it is a weight, or a few ops away from weights alone."""
    if not isinstance(value.owner, aten.AtenOp):
        return weight_name(value) is not None
    op = value.owner
    return depth > 0 and is_side_effect_free(op) and all(_is_constant(x, depth - 1) for x in op.operands)


def find_loss(snapshot: Snapshot, options: Options, device: Device, tolerance: float | None) -> Accuracy:
    """`tolerance` is given if the outputs exceed it, so that some op has to answer for that."""
    snapshot, options = snapshot.with_host_inputs(), replace(options, trace=False, dump_ir=None)
    with stage("comparing each op with PyTorch"):
        comparison = _Comparison(snapshot, options, device)
        culprit, reproducer = comparison.fault() or (None, None)
        if culprit and culprit.fused_with and options.opt_level:  # Unfused, one of those ops may show it alone.
            alone = _Comparison(snapshot, replace(options, opt_level=0), device).fault()
            if alone and alone[0].origin in (culprit.origin, *culprit.fused_with):
                culprit, reproducer = alone
        elif culprit is None and tolerance is not None:
            culprit = next(comparison.magnifiers(tolerance), None)
    own_errors: dict[Origin, float] = {}
    for step in sorted(comparison.own, key=lambda step: -step.error):
        own_errors.setdefault(comparison.origin(step), step.error)
    return Accuracy(len(comparison.own), comparison.complete, own_errors, culprit, reproducer)
