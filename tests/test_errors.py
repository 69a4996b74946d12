"""Bad input gets a short error that says what to do."""

import pytest
import torch
import torch.nn.functional as F

import ttc
from tests.harness import FLOAT32, assert_close, compiled, program
from ttc.runtime import machine


@pytest.mark.parametrize("front_door", [lambda f, x, **options: compiled(f, **options)(x), program])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 11}, "no option 'speed'; its options are device, target, precision"),
        ({"target": "quasar"}, "'wormhole', 'blackhole', 'grayskull'"),
        ({"fallback": True}, "'warn', 'error'"),
        ({"opt_level": True}, "2, 1, 0"),
        ({"chips": 0}, "chips must be a whole number"),
        ({"device": "cuda"}, "'auto', 'hardware', 'emulated', 'reference' or an open ttnn device, not 'cuda'"),
        ({"device": torch.ones(2)}, "not a torch.Tensor"),
    ],
)
def test_bad_options(front_door, options, message):
    with pytest.raises(ttc.OptionError, match=message):
        front_door(torch.neg, torch.ones(3), **options)


def test_unknown_mode():
    with pytest.raises(ttc.OptionError, match="max-autotune"):
        torch.compile(torch.neg, backend="ttc", mode="max-autotune")(torch.ones(3))


def test_example_inputs_must_be_a_tuple():
    with pytest.raises(ttc.TtcError, match=r"tuple such as \(x,\), not a Tensor"):
        ttc.compile(torch.neg, torch.ones(3))


def test_a_model_that_cannot_be_exported():
    with pytest.raises(
        ttc.TtcError, match=r"^[^\n]*test_errors\.py:\d+[^\n]*data-dependent[^\n]*torch\.compile[^\n]*$"
    ):
        program(lambda x: x + 1 if x.sum() > 0 else x, torch.ones(3))


def test_hardware_without_a_card(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.delenv("TT_METAL_SIMULATOR", raising=False)
    with pytest.raises(ttc.TtcError, match="no Tenstorrent card"):
        compiled(torch.neg, device="hardware")(torch.ones(3))


def test_grayskull_cannot_be_emulated():
    with pytest.raises(ttc.TtcError, match='device="reference"'):
        program(torch.neg, torch.ones(3), device="emulated", target="grayskull")


def bump(a):
    return a.add_(1) * 2


@pytest.mark.parametrize(("value", "message"), [(2**31, "int64 value 2147483648"), (2**30, "result does not fit")])
def test_integers_outside_int32(value, message):
    run, a = compiled(bump), torch.tensor([1, value])
    with pytest.raises(ttc.TtcError, match=rf"^aten\.\S+ at .*test_errors\.py:\d+: .*{message}"):
        run(a)
    assert a.tolist() == [1, value]
    assert run(torch.tensor([1, -(2**30)])).tolist() == [4, 2 - 2**31]


def test_a_constant_outside_int32():
    with pytest.raises(ttc.TtcError, match="int64 value 4294967296"):
        compiled(lambda a: a + torch.tensor([2**32]))(torch.arange(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i[None], x),
        lambda x, i: x[i, i - 4],
        lambda x, i: x.gather(1, i[None]),
        lambda x, i: F.nll_loss(x[:2], i),
    ],
)
def test_an_index_out_of_range(function):
    run, x = compiled(function), torch.randn(4, 4, dtype=torch.bfloat16)
    with pytest.raises(ttc.TtcError, match=r"test_errors\.py:\d+: index 4 is out of range"):
        run(x, torch.tensor([0, 4]))
    assert_close(run(x, torch.tensor([0, 0])), function(x, torch.tensor([0, 0])), FLOAT32)


@pytest.mark.parametrize("use", [torch.clone, torch.sum, torch.Tensor.float, lambda x: x.clamp(0, 9), lambda x: x > 0])
@pytest.mark.parametrize("value", [float("inf"), float("nan"), 3e9])
def test_a_float_beyond_int32_that_is_cast_and_used(value, use):
    x = torch.tensor([1.0, value])
    with pytest.raises(ttc.TtcError, match=r"test_errors\.py:\d+: .*does not fit int32"):
        program(lambda x: use(x.long()), x)(x)
