"""Progress, dumps, threads, and what calls and errors leave behind."""

import gc
import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from torch import nn

import ttc
from tests.harness import MATRIX_UNIT, OPTIONS, assert_close, compiled, program
from ttc import progress
from ttc.dialects.text import parse
from ttc.opt import main as ttc_opt


def allocated(device):
    kinds = device.real.BufferType.DRAM, device.real.BufferType.L1
    return [device.real.get_memory_view(device.handle, kind).total_bytes_allocated_per_bank for kind in kinds]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_for_terminals(is_terminal, monkeypatch):
    shown = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def write(self, text):
            if "inner" in text:
                shown.set()
            return super().write(text)

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    with progress.stage("quick"):
        pass
    assert stream.getvalue() == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.stage("outer"), progress.stage("inner"):
        assert shown.wait(60 if is_terminal else 0.05) == is_terminal
    assert stream.getvalue().endswith("\r\x1b[K") if is_terminal else stream.getvalue() == ""


@torch.no_grad()
def test_progress_counts_the_weights_that_are_still_to_upload(monkeypatch):
    shown, rename = [], progress.rename_stage
    monkeypatch.setattr(progress, "rename_stage", lambda name: shown.append(name) or rename(name))
    model = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(3)))  # Each has 1 MB.
    run, x = compiled(model, device="reference"), torch.randn(2, 512)
    run(x)
    assert shown == [f"converting and uploading weights, {done} of 3 MB" for done in range(3)]
    run(x)
    model[1].weight.neg_()
    run(x)
    assert shown[3:] == ["converting and uploading weights, 0 of 1 MB"]


def test_the_ir_after_each_pass(tmp_path, capsys):
    cached, dumped = (program(torch.neg, torch.ones(3), dump_ir=folder) for folder in (None, tmp_path))
    files = sorted((tmp_path / "0").iterdir())
    assert [file.name for file in files[:5:4]] == ["00-imported.mlir", "04-convert-aten-to-tt.mlir"]
    assert all(parse(file.read_text()) for file in files)
    assert files[-1].read_text() == dumped.ir("tt") == cached.ir("tt")
    assert ttc_opt([str(files[0]), "-p", "aten-to-ttnn", "--print-between-passes"]) == 0
    assert "IR after tt-legalize-layout" in capsys.readouterr().out
    with pytest.raises(ttc.TtcError, match="dump_ir cannot write"):
        program(torch.neg, torch.ones(3), dump_ir=files[0])


@pytest.mark.parametrize(
    ("names", "kept"), [("aten.gelu", ["1", "10"]), (["1"], ["1"]), (["0", "aten.gelu@10"], ["0", "10"])]
)
def test_keep_on_host(names, kept):
    model = nn.Sequential(nn.Linear(4, 4), nn.GELU(), *[nn.Identity() for _ in range(8)], nn.GELU())
    run = program(model, x := torch.randn(2, 4), keep_on_host=names)
    assert [fallback.module for fallback in run.report.fallbacks] == kept
    assert_close(run(x), model(x), MATRIX_UNIT)


@pytest.mark.parametrize("options", [{"keep_on_host": 3}, {"keep_on_host": [""]}, {"dump_ir": True}])
def test_bad_values(options):
    with pytest.raises(ttc.OptionError, match=next(iter(options))):
        program(torch.neg, torch.ones(3), **options)


def test_threads():
    class Counting(nn.Linear):
        def forward(self, x):
            self.calls.add_(1)
            return super().forward(x)

    model = Counting(16, 16)
    model.register_buffer("calls", torch.zeros(()))
    shared, dynamo = program(model, torch.ones(4, 16)), compiled(lambda x: x.relu() * 2)

    @torch.no_grad()
    def work(number):
        x = torch.full((4, 16), float(number))
        own = program(lambda x: x + number, x)
        for _ in range(25):
            assert_close(shared(x), nn.Linear.forward(model, x), MATRIX_UNIT)
            assert torch.equal(own(x), 2 * x)

    def work_with_dynamo(number):
        assert all(dynamo(torch.full((3,), float(number))).tolist() == [2 * number] * 3 for _ in range(25))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        for task in (work, work_with_dynamo):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(task, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert model.calls == 100


@pytest.mark.parametrize(
    ("features", "batch", "sizes"), [(1024, 1, "4.2 MB for weights"), (32, 32768, "MB for activations")]
)
def test_a_model_too_large_for_the_chip(features, batch, sizes, device, monkeypatch):
    monkeypatch.setattr(device, "target", replace(device.target, dram=2_000_000))
    with pytest.raises(ttc.TtcError, match=f"needs .* MB of DRAM, .*{sizes}.* the chip has 2.0 MB"):
        program(nn.Linear(features, features, bias=False), torch.ones(batch, features), opt_level=1)
    assert program(torch.neg, torch.ones(1))(torch.ones(1)) == -1


@pytest.mark.ttnn
def test_errors_and_dropped_programs_leave_no_device_memory(device, tmp_path):
    class Model(nn.Embedding):
        def forward(self, i):
            return super().forward(i).tanh(), i * 2**30

    model, good = Model(64, 64), torch.tensor([[0, 1]])
    program(model, good).save(tmp_path / "saved")
    for make in (lambda: program(model, good), lambda: ttc.load(tmp_path / "saved", **OPTIONS)):
        gc.collect()
        gc.disable()
        try:
            before, run = allocated(device), make()
            want, resident = run(good), allocated(device)
            for bad in ([[0, 64]], [[0, 2]]):
                with pytest.raises(ttc.TtcError, match=r"test_manners\.py:\d+"):
                    run(torch.tensor(bad))
                assert allocated(device) == resident != before
            assert_close(run(good), want, 0)
            del run
            assert allocated(device) == before
        finally:
            gc.enable()


@pytest.mark.ttnn
def test_more_downloads_than_the_mock_can_queue(device):
    tensor = device.ttnn.from_torch(torch.ones(2), device=device.handle)
    for _ in range(8200):
        assert device.ttnn.to_torch(tensor).sum() == 2
    assert device.ttnn.to_torch(device.ttnn.from_device(tensor)).sum() == 2


def resident_kilobytes():
    with open("/proc/self/status") as status:
        return int(status.read().partition("VmRSS:")[2].split()[0])


@pytest.mark.slow
@pytest.mark.ttnn
@pytest.mark.parametrize("front_door", [lambda f, *_: compiled(f), program])
@torch.no_grad()
def test_ten_thousand_calls_leave_memory_flat(front_door, device):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64, momentum=0.5), nn.GELU()), torch.randn(32, 64)
    run = front_door(model, x)

    def memory_after(calls):
        for _ in range(calls):
            run(x)
        gc.collect()
        sys._clear_type_cache()  # CPython's own. It holds some thousand names, more or fewer from run to run.
        return allocated(device), sys.getallocatedblocks(), resident_kilobytes()

    # The warm-up lasts until the emulator has stopped reading from the mock, which takes 4 MB once.
    before, after = memory_after(2_000), memory_after(10_000)
    print(before, after)
    assert after[0] == before[0]
    assert after[1] - before[1] < 500  # One object for each twenty calls.
    assert after[2] - before[2] < 1000  # A hundred bytes for each call.
