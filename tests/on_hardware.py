"""`pytest --hardware`: runs each test on the device that ttnn opens, in a process of its own.

A card can hang and the simulator aborts, and neither then takes the other tests along.
"""

import multiprocessing
import re
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from ttc.runtime.executable import Executable

_SECONDS = 900  # For each test.


class OnHardware:
    def __init__(self, confirmed):
        self.path, self.confirmed = confirmed and Path(confirmed), set()

    def _child(self, item, sender):
        calls, load = set(), Executable.__init__

        def recording(executable, source, *args):
            calls.update(re.findall(r"ttnn\.([a-z][\w.]+)\(", source.text))
            load(executable, source, *args)

        Executable.__init__ = recording
        reports = runtestprotocol(item, log=False)
        hook = item.config.hook.pytest_report_to_serializable
        sender.send(([hook(config=item.config, report=report) for report in reports], calls))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        context, hook = multiprocessing.get_context("fork"), item.config.hook
        receiver, sender = context.Pipe(duplex=False)
        (child := context.Process(target=self._child, args=(item, sender))).start()
        sender.close()
        try:
            sent, calls = receiver.recv() if receiver.poll(_SECONDS) else ([], set())
        except EOFError:
            sent, calls = [], set()
        child.join(30)
        child.kill()
        reports = [hook.pytest_report_from_serializable(config=item.config, data=data) for data in sent]
        reason = f"the process hung, or ended with status {child.exitcode}"
        reports = reports or [pytest.TestReport(item.nodeid, item.location, {}, "failed", reason, "call")]
        if all(report.passed for report in reports):
            self.confirmed |= calls
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        return True

    def pytest_sessionfinish(self):
        if self.path:
            known = self.path.read_text().split() if self.path.exists() else ()
            self.path.write_text("".join(f"{name}\n" for name in sorted({*known, *self.confirmed})))
