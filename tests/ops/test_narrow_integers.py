"""uint8, int8 and int16, and the ops that quantise."""

import copy

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F

import ttc
from tests.harness import EXACT, MATRIX_UNIT, assert_close, check, compiled, program

slow = pytest.mark.slow
ops = torch.ops.quantized_decomposed
DTYPES = [torch.uint8, pytest.param(torch.int8, marks=slow), pytest.param(torch.int16, marks=slow)]


def integers(dtype, *shape):
    limits = torch.iinfo(dtype)
    x = torch.randint(limits.min, limits.max + 1, shape, dtype=dtype)
    x.view(-1)[:2] = torch.tensor([limits.min, limits.max])
    return x


@slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_moving_comparing_and_casting(dtype):
    def f(x, y, wide):
        moved = torch.cat([x[1:, ::2].T, y.flip(0)[1:, 1::2].T]), F.pad(x, (1, 2), value=7), x[torch.tensor([2, 0])]
        chosen = torch.where(x > y, x, 3), x.maximum(y), x.clamp(5, 90), x.amax(1), x.masked_fill(y == 0, 1)
        return (
            moved,
            chosen,
            x == wide,
            x.float(),
            x.long(),
            x.to(torch.int8),
            torch.empty_like(x).copy_(y * wide.int()),
        )

    check(f, integers(dtype, 5, 6), integers(dtype, 5, 6), torch.tensor(65536 + 255), tolerance=EXACT)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_wraps_around(dtype):
    check(lambda x, y: ((x + y) // 3, x * y > 9, (x - 70000).float()), integers(dtype, 5, 6), integers(dtype, 5, 6))


@slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_other_ops_wrap_around(dtype):
    def f(x, y):
        put = x.index_put((torch.tensor([0, 0, 1]),), y[:3], accumulate=True)
        results = -x, x.abs(), ~x, x << 3, x >> 2, x & 15, x % 7, x.sum(0, dtype=dtype), x.cumsum(1, dtype=dtype), put
        return [result.int() for result in results], x.sum(), x / 2

    check(f, integers(dtype, 5, 6), integers(dtype, 5, 6))


@slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_wider_values_that_are_written_wrap_around(dtype):
    def f(x, wide):
        written = x.slice_scatter(wide, 0, 1, 3), x.select_scatter(wide[0], 0, 4), x.scatter(-1, wide % 6, -1)
        return [each.float() for each in written]

    check(f, integers(dtype, 5, 6), torch.randint(-70000, 70000, (2, 6)), tolerance=EXACT)


def test_an_image_goes_up_as_bytes():
    def f(frame):
        return frame[2:30, 4:36].permute(2, 0, 1).float() / 256

    frame = integers(torch.uint8, 32, 40, 3)
    run = program(f, frame)
    assert run.source.count("ttnn.from_torch") == run.source.count("dtype=ttnn.uint8") == 1
    assert_close(run(frame), f(frame), EXACT)


@slow
@pytest.mark.parametrize("shape", [(300_000,), (2, 3, 45, 70), (70_000, 3), (2, 9, 11, 4), ()])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_bytes_of_any_shape(shape, dtype):
    check(lambda x: x.to(dtype) * 2, torch.randint(256, shape, dtype=torch.uint8), tolerance=EXACT)


@slow
@pytest.mark.filterwarnings("ignore:indexing with dtype")
def test_a_uint8_index_is_a_mask():
    with pytest.warns(ttc.FallbackWarning, match="uint8 index"):
        mask = torch.tensor([0, 0, 1], dtype=torch.uint8)
        check(lambda x, m: x.index_put((m,), torch.tensor(5.0), True), torch.randn(3), mask, fallback="warn")


SCALES, ZEROS = torch.linspace(0.01, 0.05, 6), torch.arange(6) - 3
INT8, UINT8 = (-128, 127, torch.int8), (0, 255, torch.uint8)


def there_and_back(there, back, *grid, extra=()):
    def f(x):
        codes = there(x, *grid)
        return codes, back(codes, *grid, *extra)

    return f


QUANTIZERS = {
    "tensor": there_and_back(ops.quantize_per_tensor, ops.dequantize_per_tensor, 0.013, 120, *UINT8),
    "tensor by tensors": there_and_back(
        ops.quantize_per_tensor.tensor, ops.dequantize_per_tensor.tensor, SCALES[:1].double(), ZEROS[:1], *INT8
    ),
    "channel": there_and_back(ops.quantize_per_channel, ops.dequantize_per_channel, SCALES, ZEROS, 0, *INT8),
    "channel in float64": there_and_back(
        ops.quantize_per_channel, ops.dequantize_per_channel, SCALES.double(), ZEROS, 0, *INT8
    ),
    "token": there_and_back(
        ops.quantize_per_token, ops.dequantize_per_token, SCALES[:, None], ZEROS[:, None], *INT8, extra=[torch.float32]
    ),
    "group": there_and_back(
        *(ops.quantize_per_channel_group, ops.dequantize_per_channel_group),
        *(SCALES.repeat(2).view(6, 2), ZEROS.repeat(2).view(6, 2), -8, 7, torch.int8, 20),
        extra=[torch.float32],
    ),
    "chosen": lambda x: ops.quantize_per_tensor.tensor(
        x, *ops.choose_qparams.tensor(x, 0, 255, 1e-7, torch.uint8), *UINT8
    ),
    "symmetric": lambda x: ops.choose_qparams_symmetric.tensor(x, -127, 127, 1e-7, torch.int8),
    "chosen by token": lambda x: ops.quantize_per_token(
        x, *ops.choose_qparams_per_token_asymmetric(x, torch.int8), *INT8
    ),
    "quantized dtype": lambda x: torch.quantize_per_tensor(x, 0.013, 3, torch.qint8).dequantize(),
    "fake": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.013, 3, -128, 127),
    "fake by tensors": lambda x: torch.fake_quantize_per_tensor_affine(x, SCALES[0], ZEROS[5].int(), 0, 255),
    "fake by channel": lambda x: torch.fake_quantize_per_channel_affine(x, SCALES, ZEROS.int(), 0, -128, 127),
    "fake with float zeros": lambda x: torch.fake_quantize_per_channel_affine(x, SCALES, ZEROS / 4, 0, -128, 127),
    "decomposed fake": lambda x: ops.fake_quant_per_channel(x, SCALES, ZEROS.int(), 0, -128, 127),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name != "tensor")) for name in QUANTIZERS])
def test_quantizing(name):
    check(QUANTIZERS[name], torch.randn(6, 40))


@slow
@pytest.mark.parametrize("name", QUANTIZERS)
def test_quantizing_in_a_program(name):
    x = torch.randn(6, 40)
    assert_close(program(QUANTIZERS[name], x)(x), QUANTIZERS[name](x), 1e-6)


@slow
@pytest.mark.parametrize("name", [name for name in QUANTIZERS if "fake" in name])
def test_a_gradient_passes_where_nothing_was_clamped(name):
    x = torch.randn(6, 40, requires_grad=True)
    got, want = (torch.autograd.grad(f(x).sum(), x) for f in (compiled(QUANTIZERS[name]), QUANTIZERS[name]))
    assert_close(got, want, EXACT)


@slow
def test_a_quantized_dtype_in_a_branch():
    check(lambda x: torch.cond(x.sum() > 0, QUANTIZERS["quantized dtype"], torch.neg, (x,)), SCALES * 9)


@slow
def test_any_other_use_of_a_quantized_dtype_falls_back():
    with pytest.warns(ttc.FallbackWarning, match="dequantised at once"):
        check(lambda x: torch.quantize_per_tensor(x, 0.1, 3, torch.quint8).relu().dequantize(), SCALES, fallback="warn")


@slow
@pytest.mark.parametrize("channels", [1, 6])
def test_a_learned_grid(channels):
    def f(x, scale, zero):
        if channels == 1:
            return torch._fake_quantize_learnable_per_tensor_affine(x, scale, zero, -20, 20, 0.5)
        return torch._fake_quantize_learnable_per_channel_affine(x, scale, zero, 0, -20, 20, 0.5)

    given = [x.requires_grad_() for x in (torch.randn(6, 40), SCALES[:channels] * 3, ZEROS[:channels] + 0.3)]
    got, want = ((y, torch.autograd.grad(y.sin().sum(), given)) for y in (compiled(f)(*given), f(*given)))
    assert_close(got, want, MATRIX_UNIT)


@slow
@pytest.mark.parametrize("settings", ["default_fused_act_fake_quant", "default_fused_per_channel_wt_fake_quant"])
def test_a_fused_observer(settings):
    eager = getattr(torch.ao.quantization, settings)()
    eager(torch.randn(6, 40))
    model = copy.deepcopy(eager)
    run = program(model, torch.randn(6, 40))
    for x in (torch.randn(6, 40) * 30, torch.randn(6, 40)):
        assert_close((run(x), list(model.buffers())), (eager(x), list(eager.buffers())), MATRIX_UNIT)


class QuantizedLinear(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("codes", integers(torch.int8, 6, 64))
        self.register_buffer("scales", SCALES.clone())

    def forward(self, x):
        weight = ops.dequantize_per_channel(self.codes, self.scales, None, 0, *INT8)
        return F.linear(x, weight), torch.ops.aten._weight_int8pack_mm(x, self.codes, self.scales)


@slow
def test_a_weight_is_dequantized_once():
    model, x = QuantizedLinear(), torch.randn(5, 64)
    run = program(model, x)
    assert "multiply" not in run.source.partition("def forward")[2]
    assert_close(run(x), model(x), MATRIX_UNIT)
