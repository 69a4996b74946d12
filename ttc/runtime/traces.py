"""Records a run of device ops as a ttnn trace, and replays it whenever that is safe.

A replay writes wherever its intermediate tensors lay, which is free memory to the allocator. So it is safe only while
each live buffer was already there at the capture. The allocator is asked each time: it knows the caller's too.
"""

from __future__ import annotations

import logging
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

log = logging.getLogger("ttc")

_TRACES_PER_RUN = 2  # A tensor that is updated on the device alternates between two buffers.

Run = Callable[..., list[Any]]


class _Memory(NamedTuple):
    """The state of the device's allocator at one time."""

    weights: tuple[int, ...]  # Their addresses.
    live: frozenset[tuple[str, str, str]]  # The kind of memory, address and size of each allocated block.

    def suits(self, captured: _Memory) -> bool:
        """Whether a trace from the state `captured` can be replayed in this one."""
        return self.weights == captured.weights and self.live <= captured.live


@dataclass
class _Recording:
    """The traces of one run of ops. They read and write the fixed buffers `inputs` and `outputs`."""

    inputs: list[Any]
    outputs: list[Any]
    traces: dict[_Memory, Any] = field(default_factory=dict)
    # The latest states that no trace suited.
    missed: deque[_Memory] = field(default_factory=lambda: deque(maxlen=2 * _TRACES_PER_RUN))


class Tracer:
    """Takes the place of an emitted program's function `replay`, which on its own runs the ops one by one."""

    _all: ClassVar[weakref.WeakSet[Tracer]] = weakref.WeakSet()

    def __init__(self, ttnn: Any, device: Any) -> None:
        self._ttnn, self._device = ttnn, device
        self._recordings: dict[object, _Recording | None] = {}  # None for a run that ttnn cannot record.
        self._all.add(self)

    @classmethod
    def release_all(cls) -> None:
        for tracer in cls._all:
            tracer._release()

    def _release(self) -> None:
        while self._recordings:
            _, recording = self._recordings.popitem()
            if recording is None:
                continue
            for trace in recording.traces.values():
                with suppress(RuntimeError):  # This fails cleanly if the caller has closed the device.
                    self._ttnn.get_memory_view(self._device, self._ttnn.BufferType.DRAM)
                    self._ttnn.release_trace(self._device, trace)

    __del__ = _release

    def _memory(self, resident: Sequence[Any]) -> _Memory:
        ttnn = self._ttnn
        weights = (x.buffer_address() for x in resident if isinstance(x, ttnn.Tensor) and x.device() is not None)
        views = {
            kind.name: ttnn.get_memory_view(self._device, kind) for kind in (ttnn.BufferType.DRAM, ttnn.BufferType.L1)
        }
        blocks = ((kind, block) for kind, view in views.items() for block in view.block_table)
        live = frozenset(
            (kind, block["address"], block["size"]) for kind, block in blocks if block["allocated"] == "yes"
        )
        return _Memory(tuple(weights), live)

    def _copy(self, sources: Sequence[Any], targets: Sequence[Any]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self._ttnn.copy(source, target)

    def _capture(self, run: Run, recording: _Recording) -> Any:
        trace = self._ttnn.begin_trace_capture(self._device)
        try:
            try:
                self._copy(run(*recording.inputs), recording.outputs)
            finally:
                self._ttnn.end_trace_capture(self._device, trace)
        except BaseException:
            self._ttnn.release_trace(self._device, trace)
            raise
        return trace

    def _trace_for(self, run: Run, recording: _Recording, memory: _Memory) -> Any:
        """A trace that is safe to replay now, or None. One is captured when a state of the memory comes again."""
        for captured, trace in recording.traces.items():
            if memory.suits(captured):
                return trace
        if memory not in recording.missed:
            recording.missed.append(memory)
            return None
        if len(recording.traces) == _TRACES_PER_RUN:
            oldest = next(iter(recording.traces))
            self._ttnn.release_trace(self._device, recording.traces.pop(oldest))
        recording.traces[memory] = self._capture(run, recording)
        return recording.traces[memory]

    def __call__(self, run: Run, resident: Sequence[Any], *inputs: Any, **flags: bool) -> list[Any]:
        """The tensors in `resident` are used where they lie. Each choice of `flags` has traces of its own."""
        key, ttnn, run = (run.__code__, *flags.values()), self._ttnn, partial(run, **flags)
        if key not in self._recordings:  # A capture builds no kernels, so they all run once before it.
            results = run(*inputs)
            self._recordings[key] = first = _Recording([*map(ttnn.clone, inputs)], [*map(ttnn.clone, results)])
            self._copy((*inputs, *results), (*first.inputs, *first.outputs))
            return results
        recording = self._recordings[key]
        if recording is None:
            return run(*inputs)
        trace = None
        try:
            trace = self._trace_for(run, recording, self._memory(resident))
        except RuntimeError as error:
            log.warning("ttc: ttnn cannot trace a part of the program, which runs op by op: %s", str(error)[:300])
            self._recordings[key] = None
        if trace is None:
            return run(*inputs)
        self._copy(inputs, recording.inputs)
        ttnn.execute_trace(self._device, trace, blocking=False)
        return [*map(ttnn.clone, recording.outputs)]
