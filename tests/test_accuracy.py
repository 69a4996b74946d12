"""`ttc check --accuracy`, with faults planted in what the device computes."""

import inspect
import linecache
import sys

import pytest
import torch
from torch import nn

from examples import mnist_loop
from tests.harness import OPTIONS
from tests.layers import Layer
from ttc.capture.export import Inputs
from ttc.check import accuracy
from ttc.check.findings import check
from ttc.check.summary import to_screen
from ttc.semantics import Tensor

MARK = 0.015625  # In a weight, it makes the planted fault strike.


@pytest.fixture
def plant(monkeypatch, device):
    """Spoils one ttnn function's results, in the calls that `when` picks."""

    def plant(name, when=lambda *_, **__: True, spoil=lambda data: data * 1.1):
        function = getattr(device.ttnn, name)

        def faulty(*args, **kwargs):
            result = function(*args, **kwargs)
            if when(*args, **kwargs):
                result.data = spoil(result.data)
            return result

        monkeypatch.setattr(device.ttnn, name, faulty)

    return plant


def marked(*_, bias=None, **__):
    return isinstance(bias, Tensor) and bool((bias.data == MARK).any())


@pytest.fixture
def examine(tmp_path):
    def examine(model, *inputs, **options):
        return check("model", (model, Inputs(inputs, {})), OPTIONS | options, 0.05, accuracy=True, script=tmp_path)

    return examine


def scripts_error(path, device, monkeypatch):
    """As a share of what the script tolerates."""
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ttnn", device.ttnn)
        exec(path.read_text(), script := {"__name__": "fault", "__file__": str(path)})
    return script["relative_error"](device.handle) / script["TOLERANCE"]


def bert(layers=4):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 99, "hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 96}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers, **sizes)).eval()
    return model, torch.randint(99, (2, 13)), (torch.arange(13) < torch.tensor([[13], [5]])).long()


@pytest.mark.parametrize(
    ("module", "function", "op", "code"),
    [
        ("output.LayerNorm", "layer_norm", "aten.layer_norm", "self.LayerNorm("),
        pytest.param("intermediate.dense", "linear", "aten.linear", "self.dense(", marks=pytest.mark.slow),
        pytest.param("attention.self.value", "linear", "aten.linear", "self.value(", marks=pytest.mark.slow),
    ],
)
def test_a_fault_deep_in_bert(module, function, op, code, plant, examine, device, monkeypatch):
    model, *inputs = bert()
    model.get_submodule(module := f"encoder.layer.2.{module}").bias.data[0] = MARK
    plant(function, marked)
    found = examine(model, *inputs)
    origin = found.accuracy.culprit.origin
    assert (origin.op, origin.module) == (op, module)
    assert code in linecache.getline(origin.file, origin.line)
    assert f"modeling_bert.py:{origin.line} (in {module})" in to_screen(found)
    assert found.failures

    assert scripts_error(found.script, device, monkeypatch) > 1
    assert not examine(model, *inputs, keep_on_host=[f"{op}@{module}"]).failures
    monkeypatch.undo()
    assert scripts_error(found.script, device, monkeypatch) < 1


def test_the_script_has_an_operand_as_it_was_before_the_call_overwrote_it(
    plant, examine, device, monkeypatch, small_shards
):
    plant("add", lambda *_, output_tensor=None, **__: output_tensor is not None)
    found = examine(Layer(192), torch.randn(3, 70, 192))
    assert found.accuracy.culprit.origin.op == "aten.add.Tensor"
    monkeypatch.undo()
    assert scripts_error(found.script, device, monkeypatch) < 1


def test_a_fault_that_only_the_fused_kernel_has(plant, examine):
    plant("linear", lambda *_, program_config, **__: program_config.fields.get("fused_activation") is not None)
    culprit = examine(nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8)), torch.randn(4, 8)).accuracy.culprit
    assert [(x.op, x.module) for x in (culprit.origin, *culprit.fused_with)] == [
        ("aten.linear", "0"),
        ("aten.relu", "1"),
    ]


def test_a_fault_in_a_late_iteration(plant, examine, device, monkeypatch):
    def f(x, limit):
        def body(i, h):
            grown = h * 2
            return i + 1, grown + grown.sum(-1, keepdim=True) / (x + 3).exp()

        return torch.while_loop(lambda i, h: i < limit, body, (torch.tensor(0), x.clone()))[1]

    inputs = torch.ones(3, 5), torch.tensor(6)
    plant("sum", lambda x, *_, **__: x.data.max() > 12)
    found = examine(f, *inputs)
    culprit = found.accuracy.culprit
    assert (culprit.origin.op, culprit.origin.line, culprit.run) == (
        "aten.sum.dim_IntList",
        inspect.getsourcelines(f)[1] + 3,
        4,
    )
    assert culprit.error_before < 1e-4 < 0.09 < culprit.error_after
    assert scripts_error(found.script, device, monkeypatch) > 1

    monkeypatch.setattr(accuracy, "_LOOP_BYTES", 1)
    assert "not those of late iterations" in to_screen(examine(f, *inputs))


def test_a_fault_in_a_convolution_with_its_channels_last(plant, examine, device, monkeypatch):
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 6, 3), nn.BatchNorm2d(6), nn.MaxPool2d(2)
    plant("conv2d", lambda *_, in_channels, **__: in_channels == 8, lambda data: data.roll(1, -1))
    found = examine(nn.Sequential(*layers).eval(), torch.randn(2, 3, 10, 12))
    assert found.accuracy.culprit.origin.module == "2"
    assert scripts_error(found.script, device, monkeypatch) > 1
    monkeypatch.undo()
    assert scripts_error(found.script, device, monkeypatch) < 1


def test_one_wrong_integer_is_a_fault(plant, examine):
    plant("add", spoil=lambda data: data + (torch.arange(500) == 7))
    found = examine(lambda a: (a + 1) * 2, torch.arange(500))
    assert found.accuracy.culprit.origin.op == "aten.add.Tensor"


def test_an_op_that_magnifies_rounding(examine):
    found = examine(lambda x: ((x + 100) - 100).tanh(), torch.rand(64), precision="bfloat16", opt_level=0)
    assert (found.accuracy.culprit.origin.op, found.accuracy.culprit.kind) == ("aten.sub.Tensor", "magnifies")


def test_random_numbers_and_fallbacks_are_no_fault(examine):
    found = examine(lambda x: (x + torch.rand_like(x)).lgamma().exp(), torch.rand(9) + 1, fallback="warn")
    assert (found.accuracy.culprit, found.accuracy.compared > 1) == (None, True)
    assert "random numbers are not PyTorch's" in to_screen(found)


@pytest.mark.slow
def test_the_mnist_loop_is_sound_and_left_as_it_was(examine):
    model, inputs = mnist_loop.build()
    found = examine(model, *inputs)
    assert (found.failures, model.net[3].num_batches_tracked) == ([], 0)
    assert "the weight net.3.running_mean" in found.errors


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["keep", "bfloat16", "bfloat8"])
@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "vit", "resnet18"])
def test_a_sound_model_has_no_culprit(name, precision, examine):
    from tests.test_models import SMALL_MODELS

    model, inputs = SMALL_MODELS[name]()
    found = examine(model.eval(), *inputs, precision=precision)
    assert (found.failures, found.accuracy.compared > 20) == ([], True)
