"""The compile cache."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import ttc
from tests.harness import OPTIONS, compiled, program, run_python
from ttc.driver import cache, compiler, transfers
from ttc.passes.pipeline import AtenToTtnn


@pytest.fixture
def runs(monkeypatch):
    """Gives how often a function runs the pipeline, with nothing left in memory from before."""
    seen, apply = [], AtenToTtnn.apply
    monkeypatch.setattr(AtenToTtnn, "apply", lambda *args: seen.append(1) or apply(*args))

    def count(function):
        compiler._builds.clear()
        transfers.transfer.cache_clear()
        torch._dynamo.reset()
        seen.clear()
        function()
        return len(seen)

    return count


def entries():
    return sorted(Path(os.environ["TTC_CACHE_DIR"]).iterdir())


def negate(size=3, **options):
    assert program(torch.neg, torch.ones(size), **options)(torch.ones(size)).tolist() == [-1] * size


def test_a_hit_is_the_same_program_and_holds_no_weights(runs):
    programs, x = [], torch.rand(2, 4)

    def compile():
        model = nn.Linear(4, 4)
        with pytest.warns(ttc.FallbackWarning):
            programs.append(program(lambda x: model(x).exp().lgamma(), x, fallback="warn"))
        torch.testing.assert_close(programs[-1](x), model(x).exp().lgamma().detach(), atol=1e-2, rtol=0)

    assert [runs(compile), runs(compile)] == [1, 0]
    assert programs[0]._compiled == programs[1]._compiled


def test_torch_compile_and_tensors_on_the_device(runs):
    def bump():
        compiled(lambda x: x.add_(1))(x := ttc.to_device(torch.ones(3)))
        assert x.tolist() == [2, 2, 2]

    assert [runs(bump), runs(bump)] == [3, 0]


def test_what_the_key_covers(runs, monkeypatch):
    options = {}, {"size": 4}, {"precision": "bfloat16"}, {"opt_level": 0}, {"keep_on_host": "aten.neg"}
    options += ({"device": "reference", "target": "grayskull"},)
    assert [runs(lambda x=x: negate(**x)) for x in options * 2] == [1] * len(options) + [0] * len(options)
    monkeypatch.setattr(cache, "_SOFTWARE", "another")
    assert runs(negate) == 1


def test_the_key_covers_the_source(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "ttc/driver/cache.py"))
    for name in ("ttc", "passes"):
        (tmp_path / name).mkdir()
    (tmp_path / "ttc/passes").symlink_to(tmp_path / "passes")
    digests = {(tmp_path / "passes/rule.py").write_text(text) and cache._software() for text in ("a", "b", "a")}
    assert len(digests) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"??" + data[101:]]
)
def test_a_damaged_entry_is_a_miss(runs, damage):
    negate()
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [runs(negate), runs(negate)] == [1, 0]


def test_another_programs_entry_is_a_miss(runs):
    negate(3), negate(4)
    first, second = entries()
    first.write_bytes(second.read_bytes())
    assert runs(lambda: (negate(3), negate(4))) == 1


def test_it_is_bounded_and_keeps_what_is_used(runs, monkeypatch):
    negate(2)
    (entry,) = entries()
    monkeypatch.setenv("TTC_CACHE_MB", str(entry.stat().st_size * 2.5 / 1e6))
    (mine := entry.with_name("notes.txt")).write_text("mine" * 9999)
    assert [runs(lambda x=x: negate(x)) for x in (3, 2, 4, 2, 3)] == [1, 0, 1, 0, 1]
    assert (len(entries()), mine.exists()) == (3, True)


def test_off_or_unwritable(runs, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("TTC_CACHE_MB", "0")
        assert (runs(negate), entries()) == (1, [])
        patch.setenv("TTC_CACHE_MB", "lots")
        with pytest.raises(ttc.OptionError, match="TTC_CACHE_MB"):
            runs(negate)
    (tmp_path / "file").touch()
    monkeypatch.setenv("TTC_CACHE_DIR", str(tmp_path / "file"))
    assert [runs(negate), runs(negate)] == [1, 1]


def test_writers_and_readers_need_no_lock(monkeypatch):
    made = program(torch.neg, torch.ones(3))._compiled
    monkeypatch.setenv("TTC_CACHE_MB", str(entries()[0].stat().st_size * 3 / 1e6))
    keys = [str(number * 7 % 5) for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda key: cache.cached(key, lambda: replace(made, tt=key)).tt, keys)) == keys


@pytest.mark.slow
def test_a_second_process_runs_no_pass():
    code = f"""
        import logging, torch
        logging.basicConfig()
        logging.getLogger("ttc").setLevel(logging.DEBUG)
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Flatten(), torch.nn.Linear(16, 2))
        with torch.no_grad():
            print(torch.compile(model, backend="ttc", options={OPTIONS})(torch.ones(1, 3, 4, 4)))
    """
    with ThreadPoolExecutor(2) as pool:
        first, beside = pool.map(run_python, [code, code])
    second = run_python(code)
    assert first.stdout == beside.stdout == second.stdout
    assert "convert-aten-to-tt took" in first.stderr + beside.stderr
    stages = re.findall(r"ttc: (.*) took ", second.stderr)
    assert ("cache hit" in second.stderr, stages, len(entries())) == (True, ["converting and uploading weights"], 1)


def test_its_folder_may_start_with_a_tilde(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TTC_CACHE_DIR", "~/programs")
    program(torch.neg, torch.ones(3), device="reference")
    assert len(list((tmp_path / "programs").iterdir())) == 1
