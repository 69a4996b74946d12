import math
import operator
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from tests.harness import BFLOAT16, EXACT, check, compiled, program
from ttc import FallbackWarning

FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])

ANY_INPUT = {
    **{
        name: getattr(torch, name)
        for name in ["abs", "neg", "sign", "erf", "exp", "expm1", "sin", "cos", "tanh", "relu", "sigmoid"]
    },
    **{name: getattr(torch, name) for name in ["ceil", "floor", "trunc", "round", "frac", "square"]},
    **{name: getattr(F, name) for name in ["gelu", "silu", "mish", "softplus", "elu", "selu", "leaky_relu", "relu6"]},
    **{name: getattr(F, name) for name in ["hardsigmoid", "hardswish", "hardtanh"]},
    **{name: getattr(torch, name) for name in ["atan", "sinh", "cosh", "asinh", "exp2", "erfc", "signbit"]},
    "within_one": lambda x: [f(x.clamp(-0.9, 0.9)) for f in (torch.tan, torch.asin, torch.acos, torch.atanh)],
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "softplus_beta": partial(F.softplus, beta=2, threshold=5),
    "cube": lambda x: x**3,
    "clamp": lambda x: (x.clamp(-1, 0.5), x.clamp(min=0.25), x.clamp(max=-0.5)),
    "with_numbers": lambda x: (x + 2, 3 - x, x * -0.5, x / 4, x.add(1, alpha=2)),
}
POSITIVE_INPUT = {
    **{name: getattr(torch, name) for name in ["reciprocal", "sqrt", "rsqrt", "log", "log1p", "log2", "log10"]},
    "acosh": lambda x: (x + 1).acosh(),
    "powers": lambda x: (x**0.75, x**-2),
}


@FLOATS
@pytest.mark.parametrize("name", ANY_INPUT | POSITIVE_INPUT)
def test_unary(name, dtype):
    x = torch.rand(3, 37) * 4 + 0.1 if name in POSITIVE_INPUT else torch.randn(3, 37) * 3
    check((ANY_INPUT | POSITIVE_INPUT)[name], x.to(dtype))


@pytest.mark.parametrize("shape", [(), (1066,), (1, 33), (2, 3, 5), (2, 1, 3, 33), (2, 3, 1, 5, 33), (2,) * 8], ids=str)
def test_rounding_at_each_rank(shape):
    check(lambda x: (x.ceil(), x.floor(), x.trunc(), x.round(), x + x), torch.rand(shape) * 20 - 10, tolerance=EXACT)


def test_round_ties_go_to_even():
    check(lambda x: (x.round(), x.round(decimals=1)), torch.tensor([-2.5, -1.5, -0.5, 0.25, 0.5, 1.5, 2.5]))


def test_negative_power_of_zero_is_infinite():
    check(lambda x: x**-2, torch.tensor([0.0, -2.0, 0.5]))


@FLOATS
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "maximum", "minimum", "atan2", "hypot", "copysign"])
def test_binary_broadcasts_both_operands(name, dtype):
    check(getattr(torch, name), torch.randn(2, 37, 1, dtype=dtype), torch.randn(45, dtype=dtype))


@pytest.mark.parametrize("function", [torch.remainder, torch.fmod])
def test_float_remainders_of_exact_multiples(function):
    x, y = torch.tensor([21.0, -21, 8.5, -8.5, 0, 6]), torch.tensor([[7.0], [-7.0]])
    check(lambda x, y: (function(x, y), function(x, 7)), x, y, tolerance=EXACT)


EDGES = torch.tensor([0, 1, -1, 2, -3, 0.5, math.inf, -math.inf, math.nan, -math.nan])


@pytest.mark.parametrize("name", ["maximum", "minimum", "fmax", "fmod", "remainder", "pow", "clamp_max"])
def test_binary_ops_at_the_edges(name):
    check(getattr(torch, name), EDGES[:, None].clone(), EDGES[:-2] if name == "pow" else EDGES)


def test_unary_ops_at_the_edges():
    check(lambda x: (x.isnan(), x.isinf(), x.sign(), x.nan_to_num(1, 2, 3), x.clamp(-1, 1), x**2.5, x**-7, 2**x), EDGES)


def test_nan_passes_through_activations():
    check(
        lambda x: [f(x) for f in (torch.reciprocal, torch.erf, F.relu, F.elu, F.sigmoid, F.hardsigmoid, F.relu6)], EDGES
    )


@pytest.mark.parametrize(("dtype", "bits"), [(torch.float32, 22), (torch.bfloat16, 14)], ids=str)
def test_float_remainders_are_exact(dtype, bits):
    y = (torch.rand(64, 64) + 0.5) * 10.0 ** torch.randint(-9, 9, (64, 1)) * torch.randn(64).sign()
    quotients = torch.randn(64, 64).clamp(-2, 2) * 2.0 ** torch.randint(-2, bits, (64, 64))
    quotients[::2].round_()  # So that the remainder is next to zero, or to the divisor.
    y[1, :2] = torch.tensor([torch.finfo(dtype).max, torch.finfo(dtype).min])
    quotients[1, :2] = 1e-37
    check(lambda x, y: (x.fmod(y), x.fmod(0.25)), (quotients * y).to(dtype), y.to(dtype), tolerance=EXACT)


def test_rounded_quotients():
    def f(x, y):
        return x // y, x.div(y, rounding_mode="trunc"), x // 3

    check(f, torch.tensor([[1.0], [-7.5], [6]]), torch.tensor([0.1, -2, 3, 0]), tolerance=EXACT)
    check(lambda x, y: (*f(x, y), x.fmod(y)), torch.tensor([[2**30 + 1], [-7], [6]]), torch.tensor([1, -2, 3, 77777]))


def test_integer_powers_and_shifts():
    def f(x, n):
        return x**n, x**3, (-1) ** (n * 99), x << n.abs(), x >> n.abs() * 9, x.sign()

    check(f, torch.tensor([[-9], [-1], [0], [1], [7]]), torch.tensor([-3, 0, 1, 4, 9]))


def test_broadcasting_beyond_the_kernels_rank():
    def f(x, y):
        return x * y, torch.where(y > 0, x, y)

    check(f, torch.randn(3, 1, 1, 2, 1, 4, 5), torch.randn(2, 1, 2, 1, 2, 2, 1, 5), tolerance=EXACT)


def test_bfloat16_is_promoted_before_it_meets_float32():
    check(torch.add, torch.ones(5, dtype=torch.bfloat16), torch.rand(5) / 1024, tolerance=EXACT)


def test_float16_keeps_its_bits():
    check(lambda x: x.T.abs(), torch.randn(5, 7, dtype=torch.float16), tolerance=EXACT)


def test_integers_are_exact_beyond_float32():
    def f(a, b):
        return a + b, a - b, 3 - a, a * 3, -a, a.abs(), a.relu(), a % 7, a.clamp(min=-3), a.maximum(b), a.round()

    check(f, torch.tensor([2**24 + 1, -(2**28) - 1, 5]), torch.tensor([[1], [-100]], dtype=torch.int32))


def test_where_keeps_all_bits_of_an_integer():
    def f(c, x, y):
        return x.where(c, y), x.where(c[:, :1], y[0]), x.masked_fill(c, 2**24 + 1), torch.where(c, -(2**30) - 1, 3)

    check(f, torch.rand(33, 40) > 0.5, *torch.randint(-(2**30), 2**30, (2, 33, 40)).clone())


def test_integers_become_floats_where_pytorch_says_so():
    check(lambda a: (a / 2, a * 0.5, a.sqrt(), a.float()), torch.tensor([1, 4, 257]))


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge])
def test_comparisons(compare):
    def f(x, a):
        return compare(x, x[:1]), compare(x, 0.1), compare(a, 2**24 + 1), compare(a, -0.5)

    check(f, torch.tensor([0.1, -math.inf, 0.5, math.inf]), torch.tensor([-100, 0, 2**24, 2**24 + 1]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_compared_number_is_rounded_first(dtype):
    check(lambda x: x == 0.1, torch.tensor([0.1, 0.2], dtype=dtype))


def test_a_compared_tensor_of_rank_zero_is_rounded_first():
    x, y = torch.tensor([0.1, 0.2]), torch.tensor(0.1)
    check(torch.ge, x.bfloat16(), y)
    with pytest.warns(FallbackWarning, match="float16"):
        check(torch.ge, x.half(), y, fallback="warn")


def test_logic():
    def f(p, q, x):
        return ~p, p & q, p | q, p ^ q, p + q, p * q, torch.logical_and(x, p), torch.logical_xor(p, x), x.logical_not()

    check(f, torch.tensor([True, True, False, False]), torch.tensor([[True], [False]]), torch.tensor([0.5, 0, -2, 0]))


def test_bitwise():
    check(lambda a, b: (~a, a & b, a | b, a ^ b, a & 6), torch.tensor([-3, 5, 2**30 + 1]), torch.tensor([6, -1, 3]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_where_broadcasts_a_row(dtype):
    x, row = (torch.randint(-(2**30), 2**30, shape).to(dtype) for shape in ((5, 7), (7,)))
    check(lambda c, x, row: (x.where(c, row), x.masked_fill(c[0], -3)), torch.rand(5, 7) > 0.5, x, row, tolerance=EXACT)


def test_casts():
    def f(x, pixels):
        return x.bool(), x.long(), x.bfloat16().float(), (x > 0).float(), (x > 0).int(), pixels.float()

    check(f, torch.tensor([0.5, -2.7, 0, 257.3]), torch.tensor([0, 255], dtype=torch.uint8), tolerance=EXACT)


def test_copy_broadcasts_and_casts():
    check(lambda x, row: (x * 2).copy_(row), torch.randn(3, 4), torch.arange(4), tolerance=EXACT)


def test_mish_on_grayskull_uses_only_what_it_has():
    x = torch.cat([torch.randn(100) * 3, torch.tensor([-100.0, 100.0])]).half()
    options = {"device": "reference", "target": "grayskull"}
    check(F.mish, x, **options, tolerance=BFLOAT16)
    check(F.mish, x[:100], **options, tolerance=BFLOAT16)
    assert not {"mish", "softplus"} & set(program(F.mish, x, **options).report.ops)


def test_zero_times_an_infinity_is_not_finite():
    check(lambda x: x * 0 + 1, torch.tensor([math.inf, 2], dtype=torch.bfloat16))


def test_a_loss_checks_its_range():
    run, target = compiled(F.binary_cross_entropy), torch.rand(5)
    check(F.binary_cross_entropy, torch.rand(5), target)
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        run(target + 1, target)


def test_casts_to_narrow_integers_wrap_around():
    check(
        lambda x: (x.byte(), x.char(), x.short(), x.byte() / 2, x.float().double()),
        torch.tensor([-40000, -129, -1, 200, 256]),
    )


DISCARDS = {
    "where": lambda far, near: torch.where(near, 3, far),
    "product": lambda far, near: far * ~near,
    "as_float": lambda far, near: torch.where(near, 0.5, far.float().square() / 4),
    "as_bfloat16": lambda far, near: far.bfloat16() * ~near,
    "compared": lambda far, near: (far > 9) & ~near,
    "as_predicate": lambda far, near: torch.where(near, 1, torch.where(far > 9, 2, 3)),
}


@pytest.mark.parametrize("discard", DISCARDS.values(), ids=DISCARDS)
def test_an_infinity_that_is_cast_to_an_integer_and_discarded(discard):
    def f(distance):
        far = 8 + (torch.log(distance.float() / 8) * 2.5).long()
        return discard(far.clamp(max=15).repeat(2, 1).T, distance[:, None] < 8)

    check(f, torch.tensor([0, 1, 7, 9, 30, 500]))
