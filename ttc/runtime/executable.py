"""Loads an emitted program and runs it on a device."""

from __future__ import annotations

import builtins
import re
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from ttc.emit import Recipe, Source
from ttc.errors import TtcError, printable
from ttc.runtime.devices import Device
from ttc.runtime.lock import exclusive
from ttc.runtime.traces import Tracer
from ttc.runtime.weights import ResidentWeights

_FILE_NAME = "<ttc program>"
_CALLS_PYTORCH = re.compile(r"""[^"']*torch\.ops\.""")


class ImmoderateWeights(TtcError):
    """The weights have failed an `aten.moderate`, before any of the program ran."""


def load_source(source: Source, ttnn: Any) -> dict[str, Any]:
    """Execute a program's text, in which `import ttnn` gives `ttnn`, and return its namespace."""

    def import_module(name: str, *args: Any, **kwargs: Any) -> Any:
        return ttnn if name == "ttnn" else builtins.__import__(name, *args, **kwargs)

    namespace: dict[str, Any] = {"__builtins__": {**vars(builtins), "__import__": import_module}}
    exec(compile(source.text, _FILE_NAME, "exec"), namespace)
    return namespace


def gist(error: Exception) -> str:
    """The reason in an error from ttnn, without the C++ source line and the backtrace around it."""
    head, _, _ = str(error).partition("backtrace:")
    _, _, reason = head.rpartition("info:")
    return printable(" ".join(reason.split()))


@contextmanager
def _no_grad_or_autocast() -> Iterator[None]:
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


class Executable:
    def __init__(self, source: Source, weight_names: Sequence[str], device: Device) -> None:
        self._source, self._device = source, device
        self._program = load_source(source, device.ttnn)
        if "replay" in self._program and device.can_trace:
            self._program["replay"] = Tracer(device.ttnn, device.handle)
        # The program's functions and its namespace refer to each other, and would hold the traces' buffers for a while.
        weakref.finalize(self, self._program.clear).atexit = False
        self.weights = ResidentWeights(weight_names, source.recipes, device)

    def _prepare(self, recipes: Sequence[Recipe], weights: Mapping[str, torch.Tensor]) -> list[Any]:
        """Run the lines of `prepare` that these recipes need. The rest has been run before, maybe for another shape."""
        needed = {number for recipe in recipes for number in recipe.lines}
        lines = self._source.text.splitlines()[: max(needed, default=0)]
        # The other lines are left blank, so that an error has the program's own line number.
        text = "\n".join(line.strip() if number in needed else "" for number, line in enumerate(lines, 1))
        names = {**self._program, "device": self._device.handle, "weights": weights}
        exec(compile(text, _FILE_NAME, "exec"), names)
        return [eval(recipe.result, names) for recipe in recipes]

    @exclusive
    def __call__(
        self, weights: Sequence[torch.Tensor], inputs: Sequence[Any], start_writes: Callable[[], None] = lambda: None
    ) -> list[Any]:
        """`start_writes` is called once the host's checks have passed, if the program then overwrites an input."""
        self._device.require_own_process()
        self._program["start_writes"] = start_writes
        must_switch = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")  # Asking is cheaper than switching.
        try:
            with _no_grad_or_autocast() if must_switch else nullcontext(), self._device.noting_l1_left_behind():
                self._device.limit_program_cache()
                resident = self.weights.get(weights, self._prepare)
                return list(self._program["forward"](self._device.handle, resident, *inputs))
        except KeyboardInterrupt as interrupt:
            traceback.clear_frames(interrupt.__traceback__)  # A debugger or a notebook would keep their device tensors.
            raise
        except Exception as error:
            steps = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in steps if frame.f_code.co_filename == _FILE_NAME]
            line = next((line for line in reversed(lines) if line in self._source.origins), 0)
            if (origin := self._source.origins.get(line)) is None:
                raise
            statement = self._source.text.splitlines()[line - 1]
            if _CALLS_PYTORCH.match(statement):  # PyTorch's own error, which the user may be catching by its type.
                error.add_note(f"In {origin}, which ttc runs in PyTorch.")
                raise
            kind = ImmoderateWeights if " = moderate(" in statement else TtcError
            message = f"{origin}: {gist(error)}"
        finally:
            del self._program["start_writes"]  # It would keep the inputs alive.
        # Outside the handler, so that no traceback keeps the call's device tensors alive.
        raise kind(message)
