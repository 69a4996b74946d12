import pytest
import torch
from torch import nn

from tests.harness import BFLOAT16, MATRIX_UNIT, assert_close, check, compiled, program

LAYERS = {
    "lstm": lambda: nn.LSTM(5, 7, 2, batch_first=True, bidirectional=True),
    "lstm_without_bias": lambda: nn.LSTM(5, 7, bias=False),
    "lstm_with_projection": lambda: nn.LSTM(5, 7, proj_size=3),
    "gru": lambda: nn.GRU(5, 7, bidirectional=True),
    "rnn": lambda: nn.RNN(5, 7, nonlinearity="relu"),
}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", LAYERS)
@torch._dynamo.config.patch(allow_rnn=True)
def test_recurrent_layer(name, dtype):
    layer, tolerance = LAYERS[name]().to(dtype), MATRIX_UNIT if dtype == torch.float32 else BFLOAT16
    check(lambda x: layer(x), torch.randn(3, 2, 5, dtype=dtype), tolerance=tolerance)


@pytest.mark.filterwarnings("ignore:The tensor attributes")
@torch.no_grad()
def test_an_exported_lstm_with_a_given_state_and_no_batch():
    layer, inputs = nn.LSTM(5, 7, bidirectional=True), (torch.randn(2, 5), (torch.randn(2, 7), torch.randn(2, 7)))
    assert_close(program(layer, *inputs)(*inputs), layer(*inputs), MATRIX_UNIT)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
@torch._dynamo.config.patch(allow_rnn=True)
def test_the_gradients_of_an_lstm():
    layer, x = nn.LSTM(5, 7), torch.randn(3, 2, 5)
    runs = compiled(lambda x: layer(x)), layer
    assert_close(*(torch.autograd.grad(run(x)[0].sum(), list(layer.parameters())) for run in runs), BFLOAT16)
