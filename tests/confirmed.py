"""Keeps track of the ttnn calls and kernels that have run on the simulator or a card, in tools/confirmed.

ttnn chooses among kernels by shape, dtype and arguments, and the mock accepts one that would hang a chip. So a test on
the emulated device fails if it builds a kernel that is not listed. `make confirm` lists those of each test that passes.
"""

import os
import re
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from ttc.runtime import mock
from ttc.runtime.devices import open_device
from ttc.runtime.executable import Executable

FOLDER = Path(__file__).parent.parent / "tools" / "confirmed"


def _listed(path):
    return {line for line in path.read_text().splitlines() if line and not line.startswith("#")}


class KernelLog:
    """ttnn writes a line for each kernel that it builds. Each process needs a folder of its own for that."""

    def __init__(self):
        self._folder, self._bytes_read = tempfile.TemporaryDirectory(), 0
        self.environment = {"TT_METAL_LOGS_PATH": self._folder.name}

    def new(self):
        """The source files of the kernels that were built since the last call."""
        path = Path(self._folder.name, "generated/watcher/kernel_names.txt")
        if not path.exists():
            return set()
        with path.open() as log:
            log.seek(self._bytes_read)
            text, self._bytes_read = log.read(), log.tell()
        return set(re.findall(r"(?:ttnn/cpp/ttnn|tt_metal)/(\S+\.cpp)", text))


class Requiring:
    """The plug-in for the emulated device."""

    def __init__(self):
        self._log, environment = KernelLog(), mock.environment
        mock.environment = lambda *args: environment(*args) | self._log.environment
        self._known = set().union(*map(_listed, FOLDER.glob("*-kernels.txt")))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        yield
        if unknown := sorted(self._log.new() - self._known):
            pytest.fail(f"{', '.join(unknown)} never ran on the simulator or a card; see `make confirm`", pytrace=False)


class Confirming:
    """The plug-in for the simulator or a card."""

    def __init__(self):
        self._log = KernelLog()
        os.environ.update(self._log.environment)

    @staticmethod
    def _add(kind, names):
        path = FOLDER / f"{open_device('hardware', None).target.name}-{kind}.txt"
        with FileLock(Path(tempfile.gettempdir(), "ttc-confirmed.lock")):
            path.touch()
            path.write_text("".join(f"{name}\n" for name in sorted(_listed(path) | names)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        calls, load = set(), Executable.__init__

        def recording(executable, source, *args):
            calls.update(re.findall(r"ttnn\.([a-z][\w.]+)\(", source.text))
            load(executable, source, *args)

        self._log.new()  # What a failed test built confirms nothing.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Executable, "__init__", recording)
            yield
        self._add("calls", calls)
        self._add("kernels", self._log.new())
