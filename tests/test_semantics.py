"""The CPU semantics against ttnn's golden functions, and against what Tenstorrent's simulator computes."""

import math
import sys

import pytest
import torch

from tests.harness import FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, relative_error
from ttc.dialects import tt
from ttc.runtime.devices import open_device
from ttc.semantics import FUNCTIONS
from ttc.semantics.elementwise import BINARY, UNARY
from ttc.semantics.tensor import F32, I32


class Bench:
    def __init__(self):
        device = open_device(OPTIONS["device"], OPTIONS["target"])
        self.ttnn, self.device = device.ttnn, device.handle
        precise = {"math_fidelity": self.ttnn.MathFidelity.HiFi4, "math_approx_mode": False, "fp32_dest_acc_en": True}
        self.precise = {"compute_kernel_config": self.ttnn.WormholeComputeKernelConfig(**precise)}

    def up(self, values, dtype="bfloat16", padding=None):
        ttnn = self.ttnn
        x = ttnn.from_torch(torch.as_tensor(values), getattr(ttnn, dtype), layout=ttnn.TILE_LAYOUT, device=self.device)
        return x if padding is None else ttnn.fill_implicit_tile_padding(x, padding)

    def down(self, x):
        return self.ttnn.to_torch(x).double()


@pytest.fixture
def t():
    return Bench()


def test_every_op_has_semantics():
    assert [op.name for op in tt.ALL_OPS.values() if op.calls_ttnn != (op.ttnn in FUNCTIONS)] == []


def golden(name):
    ttnn = sys.modules["ttnn"]
    return ttnn.get_golden_function(getattr(ttnn, name))


ARGUMENTS = {"leaky_relu": {"negative_slope": 0.1}, "elu": {"alpha": 0.5}, "hardtanh": {"min_val": -1, "max_val": 0.5}}
ELEMENTWISE = [
    pytest.param(name, count, "float32" if F32 in dtypes else "int32", id=name)
    for count, table in ((1, UNARY), (2, BINARY | {(F32, I32): ["multiply"]}))
    for dtypes, names in table.items()
    for name in names
]


@pytest.mark.ttnn
@pytest.mark.parametrize(("name", "count", "dtype"), ELEMENTWISE)
def test_elementwise_ops_match_their_golden_functions(t, name, count, dtype):
    inputs = [
        (torch.randn(4, 33) * 3) if dtype == "float32" else torch.randint(1, 25, (4, 33)).int() for _ in range(count)
    ]
    arguments = ARGUMENTS.get(name, {})
    got = t.down(getattr(t.ttnn, name)(*(t.up(x, dtype) for x in inputs), **arguments))
    assert_close(got, golden(name)(*inputs, **arguments).double(), FLOAT32)


@pytest.mark.ttnn
@pytest.mark.parametrize(
    ("name", "shapes", "arguments"),
    [
        ("matmul", [(2, 5, 7), (2, 7, 3)], {}),
        ("linear", [(5, 7), (7, 3)], {}),
        ("softmax", [(5, 7)], {"dim": -2}),
        ("layer_norm", [(5, 7)], {"epsilon": 0.5}),
        ("rms_norm", [(5, 7)], {"epsilon": 0.5}),
        *((name, [(3, 5, 7)], {"dim": [-2], "keepdim": True}) for name in ("sum", "mean", "max", "min")),
    ],
)
def test_other_ops_match_their_golden_functions(t, name, shapes, arguments):
    inputs = [torch.randn(shape) for shape in shapes]
    got = t.down(getattr(t.ttnn, name)(*(t.up(x, "float32") for x in inputs), **arguments, **t.precise))
    assert_close(got, golden(name)(*inputs, **arguments).double(), MATRIX_UNIT)


# The values on the right were read from ttsim 1.10.0's Blackhole.
SIMULATED = {
    "nan_becomes_infinity": (lambda t: t.ttnn.sqrt(t.up([-2.5, math.nan])), [math.inf, math.inf]),
    "zero_times_anything": (
        lambda t: t.ttnn.multiply(t.up([0, math.inf, 0]), t.up([math.inf, 0, math.nan])),
        [0, 0, 0],
    ),
    "numbers_are_rounded": (lambda t: t.ttnn.multiply(t.up([100.0, 3, 255]), 1.0035), [100, 3, 255]),
    "round_to_even": (lambda t: t.ttnn.round(t.up([-2.5, -1.5, 0.5, 1.5, 2.5])), [-2, -2, 0, 2, 2]),
    "cast_cuts": (lambda t: t.ttnn.typecast(t.up([-2.7, -0.5, 1.5, 2.7]), t.ttnn.int32), [-2, 0, 1, 2]),
    "integer_remainder": (lambda t: t.ttnn.remainder(t.up([-7, 7, 2**30 + 1], "int32"), t.up([6], "int32")), [5, 1, 5]),
    "softmax_of_nothing": (lambda t: t.ttnn.softmax(t.up([[-math.inf] * 2], padding=0), -1, **t.precise), [1 / 32] * 2),
}


@pytest.mark.parametrize("name", SIMULATED)
def test_values_from_the_simulator(t, name):
    compute, values = SIMULATED[name]
    assert t.down(compute(t)).flatten().tolist() == values


def test_the_first_operand_decides_the_dtype(t):
    assert t.ttnn.add(t.up([1.0]), t.up([1.0], "float32")).dtype == t.ttnn.bfloat16


def test_int64_is_unsigned_by_default(t):
    assert t.ttnn.from_torch(torch.tensor([-100])).dtype == t.ttnn.uint32


def test_float32_products_keep_three_digits(t):
    x = torch.rand(32, 32)
    product = t.down(t.ttnn.matmul(t.up(x, "float32"), t.up(torch.eye(32), "float32"), **t.precise))
    assert 1e-4 < relative_error(product, x) < 1e-3


def test_a_product_needs_a_compute_config(t):
    with pytest.raises(RuntimeError, match="HiFi4"):
        t.ttnn.matmul(t.up([[1.0]]), t.up([[1.0]]))


def test_a_torch_tensor_is_refused(t):
    with pytest.raises(TypeError, match=r"ttnn\.add needs ttnn tensors.*from_torch"):
        t.ttnn.add(t.up([1.0]), torch.ones(1))


def test_softmax_reads_its_padding(t):
    assert not t.down(t.ttnn.softmax(t.up(torch.ones(2, 5)), -1, **t.precise)).isfinite().any()


def test_attention_is_causal_by_default_and_reads_its_masks_padding(t):
    query, key, value = torch.randn(3, 1, 1, 9, 32)
    sizes = {"compute_with_storage_grid_size": (8, 8), "q_chunk_size": 32, "k_chunk_size": 32}
    config = t.ttnn.SDPAProgramConfig(**sizes, exp_approx_mode=False)

    def error(causal, **options):
        operands = t.up(query), t.up(key, padding=0), t.up(value, padding=0)
        got = t.ttnn.transformer.scaled_dot_product_attention(*operands, program_config=config, **options, **t.precise)
        want = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        return relative_error(t.down(got), want)

    assert error(causal=True) < 0.01
    assert error(False, is_causal=False, attn_mask=t.up(torch.zeros(1, 1, 9, 9), padding=-math.inf)) < 0.01
    assert error(False, is_causal=False, attn_mask=t.up(torch.zeros(1, 1, 9, 9), padding=0)) > 0.3


def test_a_convolution_that_hangs_the_chip_is_refused(monkeypatch):
    monkeypatch.setitem(OPTIONS, "device", "reference")  # The mock would build the kernel, which no test may.
    t = Bench()
    sizes = {"in_channels": 8, "out_channels": 8, "groups": 8, "batch_size": 1, "input_height": 1, "input_width": 32}
    window = {"kernel_size": (1, 3), "stride": (1, 1), "padding": (0, 0), "dilation": (1, 1)}
    with pytest.raises(RuntimeError, match="hangs the chip"):
        t.ttnn.conv2d(
            input_tensor=t.up(torch.ones(1, 1, 32, 8)),
            weight_tensor=t.ttnn.from_torch(torch.ones(8, 1, 1, 3), t.ttnn.bfloat16),
            conv_config=t.ttnn.Conv2dConfig(config_tensors_in_dram=True),
            device=t.device,
            compute_config=t.precise["compute_kernel_config"],
            **sizes,
            **window,
        )
