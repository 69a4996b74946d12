"""What was written against the first release, 039a322, and what it saved, works in every later one."""

import json
import logging
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import ttc
from tests.harness import BFLOAT16, MATRIX_UNIT, OPTIONS, assert_close
from ttc.cli import main as ttc_command
from ttc.opt import main as ttc_opt

RELEASE = Path(__file__).parent / "fixtures" / "release1"
PASSES = [line.split() for line in (RELEASE / "passes.txt").read_text().splitlines()]
PASS_OPTIONS = {"target": "blackhole", "precision": "bfloat16", "opt_level": "1", "trace": "true"}
X = torch.linspace(-1, 1, 128).reshape(4, 32)


def where():
    return {"device": OPTIONS["device"], "target": OPTIONS["target"]}


def opt(capsys, file, *arguments):
    assert ttc_opt([str(RELEASE / file), *arguments]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(("file", "passes"), [("aten.mlir", "aten-to-ttnn"), ("tt.mlir", "tt-verify-legal")])
@torch.no_grad()
def test_its_ir_gives_the_models_values(file, passes, capsys, device, monkeypatch):
    model, inputs = runpy.run_path(str(RELEASE / "model.py"))["build"]()
    source = opt(capsys, file, "-p", passes, "-t", "python")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ttnn", device.ttnn)
        exec(source, program := {})
    resident = program["prepare"](device.handle, model.state_dict())
    assert_close(program["forward"](device.handle, resident, *inputs), model(*inputs), BFLOAT16)


def test_its_ir_keeps_the_plans_that_ttnn_refused(capsys):
    lines = opt(capsys, "refused.mlir", "-p", "aten-to-ttnn").splitlines()
    (conv,), (linear,) = ([line for line in lines if f"= tt.{name}(" in line] for name in ("conv2d", "linear"))
    assert 'shard_layout="height", block_rows=32' in conv
    assert ("core_grid" in linear, "l1" in conv + linear) == (False, False)


@pytest.mark.parametrize(("name", "options"), [(name, options) for name, *options in PASSES])
def test_its_passes(name, options, capsys):
    given = " ".join(f"{option}={PASS_OPTIONS[option]}" for option in options)
    assert "tt.while_loop" in opt(capsys, "tt.mlir", "-p", f"{name}{{{given}}}")


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("--print-debuginfo", '"model.py":14:0'),
        ("--print-op-generic", '"aten.relu"('),
        ("--print-op-generic --print-no-properties", '"aten.relu"('),
        ("--print-between-passes -p aten-to-ttnn", "tt-plan-memory"),
        ("--time-passes --passes dce", "aten.relu"),
        ("--frontend mlir --target mlir --disable-verify --no-implicit-module", "aten.relu"),
        ("-f mlir --allow-unregistered-dialect --split-input-file", "aten.relu"),
        ("--verify-diagnostics --parsing-diagnostics", "aten.relu"),
    ],
)
def test_the_flags_of_ttc_opt(flags, shown, capsys):
    assert shown in opt(capsys, "aten.mlir", *flags.split())


def test_ttc_opt_as_a_command(tmp_path):
    command = [Path(sys.executable).with_name("ttc-opt"), "-p", "convert-aten-to-tt,tt-legalize-layout", "-o", "out"]
    subprocess.run(command, input=(RELEASE / "aten.mlir").read_bytes(), cwd=tmp_path, check=True)
    assert "tt.conv2d" in (tmp_path / "out").read_text()


@torch.no_grad()
def test_a_program(tmp_path):
    model = nn.Sequential(nn.Linear(32, 8), nn.GELU()).eval()
    program = ttc.compile(model=model, example_inputs=(X,), **where())
    assert isinstance(program, ttc.Program)
    assert_close(program(X), model(X), MATRIX_UNIT)
    assert ("aten.gelu" in program.ir("aten"), "tt.linear" in program.ir(dialect="tt")) == (True, True)
    assert "ttnn.linear" in program.source

    report = program.report
    assert (report.device, report.target, report.chips) == (OPTIONS["device"], OPTIONS["target"], 1)
    assert (report.ops["linear"], report.fallbacks, report.rounded, report.split) == (1, (), (), ())
    assert min(report.weight_bytes, report.activation_bytes, report.dram_bytes, report.l1_bytes) > 0
    assert "ttnn calls" in str(report)

    program.save(folder=tmp_path / "saved")
    assert torch.equal(ttc.load(folder=tmp_path / "saved", **where())(X), program(X))


@pytest.mark.parametrize(
    "options",
    [
        *({"precision": name} for name in ("keep", "bfloat16", "bfloat8")),
        *({"opt_level": level} for level in (0, 1, 2)),
        *({"fallback": name} for name in ("warn", "error")),
        *({"device": "reference", "target": name} for name in ("wormhole", "blackhole", "grayskull")),
        {"device": "reference", "chips": 2},
        {"trace": True, "dram": 2**30},
        {"trace": False, "dram": None, "dump_ir": None, "keep_on_host": ("aten.gelu",)},
    ],
    ids=str,
)
@torch.no_grad()
def test_the_options(options):
    model = nn.Sequential(nn.Linear(32, 8), nn.GELU())
    assert_close(torch.compile(model, backend="ttc", options=where() | options)(X), model(X), BFLOAT16)


def test_the_other_devices_and_the_mode(device, tmp_path):
    traced = torch.compile(torch.neg, backend="ttc", mode="reduce-overhead")  # On the device "auto".
    if device.kind != "reference":
        assert ttc.compile(torch.neg, (X,), device=device.handle).report.device == "hardware"
        assert torch.equal(traced(X), -X)
    if device.kind != "hardware":
        with pytest.raises(ttc.TtcError, match="hardware"):
            ttc.compile(torch.neg, (X,), device="hardware")
    ttc.compile(torch.neg, (X,), dump_ir=tmp_path, **where())
    assert "tt.neg" in max(tmp_path.glob("0/*.mlir")).read_text()


def test_errors_and_warnings():
    with pytest.warns(ttc.FallbackWarning, match="aten.lgamma"):
        (fallback,) = ttc.compile(lambda x: x.lgamma(), (X,), **where()).report.fallbacks
    assert (fallback.op, fallback.module, fallback.file) == ("aten.lgamma", "", __file__)
    assert fallback.line > 0 and "no lowering" in fallback.reason
    with pytest.raises(ttc.OptionError, match="opt_level"):
        ttc.compile(torch.neg, (X,), opt_level=9)
    assert issubclass(ttc.OptionError, ttc.TtcError)

    grow, x = torch.compile(lambda x: torch.cat([x, X]), backend="ttc", options=where()), X
    with pytest.warns(ttc.RecompileWarning):
        for _ in range(4):
            x = grow(x)


def test_tensors_on_the_device_and_loops():
    def add_three_times(total):
        _, x = ttc.while_loop(cond_fn=lambda i, x: i < 3, body_fn=lambda i, x: (i + 1, x + 1), carried_inputs=(0, X))
        total.add_(x)

    total = ttc.to_device(tensor=torch.zeros_like(X))
    torch.compile(add_three_times, backend="ttc", options=where())(total)
    assert_close(total, X + 3, 1e-6)


@torch.no_grad()
def test_refreshing_weights():
    model = nn.Linear(32, 8, bias=False)
    weights, program = model.weight.detach().numpy(), ttc.compile(model, (X,), **where())
    program(X)
    weights[3, 5] = 9
    ttc.refresh_weights()
    assert_close(program(X), model(X), MATRIX_UNIT)


def test_a_static_cache():
    transformers = pytest.importorskip("transformers")
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=64, n_head=2, vocab_size=50))
    cache = ttc.static_cache(model=model, max_cache_len=16, batch_size=2)
    assert cache.layers[0].keys.shape == (2, 2, 16, 32)


def test_the_flags_of_ttc_check(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text("import torch\nbuild = lambda: (lambda x: x.exp().neg(), (torch.ones(3),))\n")
    flags = f"--device {OPTIONS['device']} --target {OPTIONS['target']} --precision bfloat16 --opt-level 1 --chips 1"
    flags += " --fallback error --keep-on-host aten.neg --dump-ir ir --accuracy --tolerance 0.1 --json --html page.html"
    assert ttc_command(["check", "net.py:build", *f"{flags} --script fault --batch 1 --length 8 -v".split()]) == 0
    assert json.loads(capsys.readouterr().out).keys() >= {
        *("model", "passed", "failures", "device", "target", "precision", "ops", "device_operations", "fallbacks"),
        *("rounded", "error", "errors", "tolerance", "memory", "accuracy"),
    }
    assert Path("page.html").exists() and Path("ir/0").is_dir()


def test_the_cache_variables_and_the_logger(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TTC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TTC_CACHE_MB", "1")
    with caplog.at_level(logging.INFO, "ttc"):
        ttc.compile(torch.neg, (X,), **where())
    assert (len(list(tmp_path.iterdir())), "cache miss" in caplog.text) == (1, True)
