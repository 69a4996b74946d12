"""What `ttc.compile` takes: keyword inputs, exported programs, and several shapes."""

import gc
import json
import os
import re
from collections import UserDict

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import ttc
from tests.harness import EXACT, FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, program
from tests.saved_model import Remembering, rows
from tests.test_shipping import contents, load, run_alone
from ttc.cli import main

pytestmark = pytest.mark.usefixtures("traffic")  # It turns gradients off.


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(40, 24)

    def forward(self, x, mask=None, shift=None):
        self.last = self.layer(x)  # An attribute that is assigned has the model traced for two calls.
        return self.last * mask - shift["by"]


def masked(count):
    return torch.randn(count, 40), {"shift": {"by": torch.randn(count, 24)}, "mask": torch.randn(count, 24)}


def alive(uploads):
    gc.collect()
    return sum(tensor() is not None for upload in uploads for tensor in upload)


@pytest.mark.filterwarnings("ignore:The tensor attribute self.last")
def test_keywords_come_in_any_order(tmp_path, device, monkeypatch):
    model, (x, kwargs) = Masked(), masked(3)
    original = program(model, x, kwargs=UserDict(kwargs))
    original.save(tmp_path / "saved")
    x, kwargs = masked(3)
    want, (alone, _) = model(x, **kwargs), run_alone(tmp_path / "saved", device, monkeypatch)
    for run in (original, load(tmp_path / "saved")):
        assert_close(run(x, **kwargs), want, MATRIX_UNIT)
        assert_close(run(x, **dict(reversed(kwargs.items()))), want, MATRIX_UNIT)
        with pytest.raises(ttc.TtcError, match=r"the input shift\['by'\] was compiled as .*\[3, 24\], but is 1"):
            run(x, mask=kwargs["mask"], shift={"by": 1})
        with pytest.raises(ttc.TtcError, match=r"given \(float32\[3, 40\]\), and takes .*, mask=float32\[3, 24\]\)"):
            run(x)
    assert_close(alone(x, kwargs["shift"]["by"], kwargs["mask"]), want, MATRIX_UNIT)
    assert_close(alone(x, kwargs["shift"]["by"], mask=kwargs["mask"]), want, MATRIX_UNIT)


def test_a_function_of_keywords_alone_updates_one():
    def step(*, total, x, times):
        return total.sub_(x * times).sum()

    total, x = torch.zeros(3), torch.ones(3)
    run = ttc.compile(step, kwargs={"x": x, "times": 2, "total": total}, more_inputs=[{"times": 3}], **OPTIONS)
    assert [run(total=total, x=x, times=times).item() for times in (2, 3)] == [-6, -15]
    assert (total.tolist(), x.tolist()) == ([-5] * 3, [1] * 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs example inputs.*kwargs="),
        ({"example_inputs": {"x": 1}}, "Pass keyword inputs as kwargs="),
        ({"kwargs": {"x": 1}}, "do not fit ReLU.forward: missing a required argument: 'input'"),
        ({"kwargs": [1]}, "kwargs must map names to inputs"),
        ({"example_inputs": (), "more_inputs": torch.ones(2)}, "more_inputs must be a list"),
        ({"example_inputs": (), "more_inputs": [torch.ones(2)]}, "each entry of more_inputs must be a tuple"),
    ],
)
def test_examples_in_a_wrong_form(arguments, message):
    with pytest.raises(ttc.TtcError, match=message):
        ttc.compile(nn.ReLU(), **OPTIONS | arguments)


def test_a_path_is_no_model():
    with pytest.raises(ttc.TtcError, match=r"not a str\. Read a \.pt2 file with torch\.export\.load"):
        ttc.compile("model.pt2")


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, *, gate):
        return torch.cond(self.calls.add_(1) > 1, torch.neg, torch.abs, (self.layer(x),)) * gate


@pytest.mark.parametrize("is_functional", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_exported_program(tmp_path, is_functional):
    model, x, gate = Counting(), torch.randn(3, 8), torch.randn(8)
    exported = torch.export.export(model, (x,), {"gate": gate}, dynamic_shapes=({0: torch.export.Dim("rows")}, None))
    torch.export.save(exported.run_decompositions() if is_functional else exported, tmp_path / "model.pt2")
    run = ttc.compile(torch.export.load(tmp_path / "model.pt2"), more_inputs=[(torch.ones(5, 8),)], **OPTIONS)
    for x in (torch.randn(3, 8), torch.randn(5, 8), torch.randn(3, 8)):
        assert_close(run(x, gate=gate), model(x, gate=gate), MATRIX_UNIT)
    assert re.search(r'aten\.(linear|addmm).*"layer"\("\S*test_program_inputs\.py"', run.ir("aten"))


def test_an_exported_program_keeps_to_its_shapes():
    exported = torch.export.export(nn.ReLU(), (torch.ones(3),))
    with pytest.raises(ttc.TtcError, match=r"exported program does not take these inputs.*dynamic_shapes"):
        ttc.compile(exported, more_inputs=[(torch.ones(4),)], **OPTIONS)


def test_ttc_check_takes_an_exported_program(tmp_path, capsys):
    path, where = tmp_path / "model.pt2", ["--device", OPTIONS["device"], "--json"]
    torch.export.save(torch.export.export(Remembering(), *rows(3)), path)
    assert main(["check", str(path), "--accuracy", *where]) == 0
    found = json.loads(capsys.readouterr().out)
    assert list(found["errors"]) == ["output", "the weight memory", "the weight calls"]
    assert 0 < found["error"] < MATRIX_UNIT
    path.write_bytes(path.read_bytes()[:100])
    assert main(["check", str(path), *where]) == 2
    assert "torch.export.save" in capsys.readouterr().err


@pytest.mark.parametrize("is_closure", [False, True])
def test_shapes_share_their_weights(tmp_path, device, monkeypatch, traffic, is_closure):
    model, examples = nn.Linear(40, 24), [(torch.randn(count, 40),) for count in (2, 70, 2)]
    original = program((lambda x: model(x)) if is_closure else model, *examples[0], more_inputs=examples[1:])
    original.save(tmp_path / "a")
    loaded = load(tmp_path / "a")
    loaded.save(tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert sorted(x.numel() for x in load_file(tmp_path / "a/weights.safetensors").values()) == [24, 24 * 40]
    assert [name for name in sorted(os.listdir(tmp_path / "a")) if "mlir" in name] == ["model.1.mlir", "model.mlir"]
    for make in (lambda: original, lambda: loaded, lambda: run_alone(tmp_path / "a", device, monkeypatch)[0]):
        traffic["up"].clear()
        run = make()
        for (x,) in examples:
            assert_close(run(x), model(x), MATRIX_UNIT)
        assert len(traffic["up"]) == len(examples) + 2


def test_a_missing_shape_lists_those_that_there_are(tmp_path, device, monkeypatch):
    original = program(torch.neg, torch.ones(2, 3), more_inputs=[(torch.ones(4, 3),)])
    original.save(tmp_path / "saved")
    listed = re.escape(
        "given (float32[3, 3]), and takes (float32[2, 3]) or (float32[4, 3]). Pad the inputs to fit, or "
    )
    with pytest.raises(ttc.TtcError, match=listed + "compile again with these in more_inputs="):
        original(torch.ones(3, 3))
    with pytest.raises(ttc.TtcError, match=listed + "have whoever has the model save it"):
        load(tmp_path / "saved")(torch.ones(3, 3))
    with pytest.raises(ValueError, match=r"\[2, 3\].*\[4, 3\].*not .*\[3, 3\]"):
        run_alone(tmp_path / "saved", device, monkeypatch)[0](torch.ones(3, 3))
    program(torch.neg, torch.ones(2)).save(tmp_path / "saved")
    assert not (tmp_path / "saved/model.1.mlir").exists()


@pytest.mark.parametrize("is_on_device", [False, True])
def test_shapes_share_their_state(tmp_path, device, monkeypatch, is_on_device):
    model, eager = Remembering(), Remembering()
    if is_on_device:
        model.memory = ttc.to_device(model.memory)
    original = ttc.compile(model, *rows(1), more_inputs=[rows(3), rows(2)], **OPTIONS)
    original.save(tmp_path / "saved")
    loaded, (alone, _) = load(tmp_path / "saved"), run_alone(tmp_path / "saved", device, monkeypatch)
    for (x,), kwargs in map(rows, (1, 3, 1, 2, 1)):
        got = [original(x, **kwargs), loaded(x, **kwargs), alone(x, gate=kwargs["gate"])]
        assert_close(got, [eager(x, **kwargs)] * 3, MATRIX_UNIT)
    assert len(load_file(tmp_path / "saved/weights.safetensors")) == 3 + 3 + 1  # The model's, and the constants.


def test_shapes_may_differ_in_values_and_nesting(tmp_path, device, monkeypatch):
    def scaled(x, by=2, plus=0):
        return x * by + plus

    x = torch.randn(3)
    examples = [(x,), (x, 3), (x, 4, x)]
    original = program(scaled, *examples[0], more_inputs=examples[1:])
    original.save(tmp_path / "saved")
    for run in (original, load(tmp_path / "saved"), run_alone(tmp_path / "saved", device, monkeypatch)[0]):
        assert_close([run(*inputs) for inputs in examples], [scaled(*inputs) for inputs in examples], FLOAT32)


def test_each_shape_follows_the_model(tmp_path, uploads):
    model, few, many = nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU()), torch.randn(1, 8), torch.randn(3, 8)
    run = program(model, few, more_inputs=[(many,)])
    run(few), run(many)
    model[0].weight = nn.Parameter(torch.randn(8, 8))
    assert_close(run(few), model(few), MATRIX_UNIT)
    assert alive(uploads) == 1
    model[1] = nn.Tanh()
    assert_close(run(few), model(few), MATRIX_UNIT)
    run.save(tmp_path / "saved")
    assert_close(run(many), model(many), MATRIX_UNIT)
    assert_close(load(tmp_path / "saved")(many), run(many), EXACT)
    del run
    assert alive(uploads) == 0
