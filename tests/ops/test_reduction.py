import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.workloads import vary_batch_norms
from tests.harness import BFLOAT16, EXACT, FLOAT32, MATRIX_UNIT, check, program

FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])


def tolerance(dtype):
    return MATRIX_UNIT if dtype == torch.float32 else BFLOAT16


@FLOATS
@pytest.mark.parametrize("name", ["sum", "mean", "amax", "amin", "var"])
def test_reduction(name, dtype):
    def f(x):
        reduce = getattr(torch, name)
        return reduce(x, -1), reduce(x, 0, keepdim=True), reduce(x, (1, 2)), reduce(x, (0, 1, 2)), reduce(x[0, 0], 0)

    check(f, torch.randn(3, 5, 37, dtype=dtype) - 2, tolerance=tolerance(dtype))


def test_reduction_of_everything():
    check(lambda x: (x.sum(), x.mean(), x.max(), x.min(), x[0, 0].sum()), torch.rand(3, 13), tolerance=MATRIX_UNIT)


def test_integer_reductions_are_exact():
    check(lambda a: (a.sum(), a.sum(0), a.amax(1), a.amin(), (a > 0).sum(1)), torch.randint(-(2**20), 2**21, (3, 300)))


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_a_reduction_keeps_all_bits_of_an_integer(dim):
    x = torch.randint(2**24, 2**25, (3, 33, 40))
    check(lambda a, b: (a.sum(dim), b.sum(dim), a.amin(dim), b.amax(dim)), x, -x)


def test_any_and_all():
    check(lambda x: (x.any(), x.any(1), x.all(0), (x > 0).all()), torch.tensor([[0, 0.5, -1], [0, 0, 0]]))


@FLOATS
def test_argmax(dtype):
    x = -1 - torch.randperm(105).reshape(3, 5, 7).to(dtype)
    check(lambda x: (x.argmax(0), x.argmax(1, keepdim=True), x.argmax(), *x.max(-1)), x, tolerance=EXACT)


@FLOATS
@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax(function, dtype):
    x = torch.randn(3, 5, 70, dtype=dtype) * 5
    x[0, 0, :9] = -math.inf
    check(lambda x: [*(function(x, dim) for dim in range(3)), function(x[1, 1], 0)], x, tolerance=tolerance(dtype))


@FLOATS
def test_softmax_of_a_hidden_row_is_not_finite(dtype):
    check(lambda x: x.softmax(-1), torch.tensor([[0, -math.inf, 1], [-math.inf] * 3], dtype=dtype), tolerance=BFLOAT16)


NORMS = {
    "layer": lambda: nn.LayerNorm(70),
    "layer_over_two_dimensions": lambda: nn.LayerNorm((6, 70), elementwise_affine=False),
    "layer_with_large_epsilon": lambda: nn.LayerNorm(70, eps=1.0, bias=False),
    "rms": lambda: nn.RMSNorm(70),
    "group": lambda: nn.GroupNorm(3, 6),
    "batch": lambda: nn.BatchNorm1d(6),
    "batch_without_weights": lambda: nn.BatchNorm1d(6, affine=False),
}


@FLOATS
@pytest.mark.parametrize("name", NORMS)
def test_norm(name, dtype):
    norm = vary_batch_norms(NORMS[name]())
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    check(norm.to(dtype), torch.randn(2, 6, 70, dtype=dtype) + 1, tolerance=tolerance(dtype))


@FLOATS
@pytest.mark.parametrize("shape", [(3, 6), (2, 6, 35), (1, 6, 3, 5)])
def test_batch_norm_in_training(shape, dtype):
    def f(x, weight, bias, mean, var):
        tracked = F.batch_norm(x, mean, var, weight, bias, training=True, momentum=0.7)
        return tracked, mean + 0, var + 0, F.batch_norm(x, None, None, training=True)

    x, *rows = (torch.rand(size, dtype=dtype) * 4 for size in (shape, 6, 6, 6, 6))
    check(f, x, *rows, tolerance=tolerance(dtype))


@FLOATS
def test_rms_norm_of_small_values_has_pytorchs_epsilon(dtype):
    check(nn.RMSNorm(32).to(dtype), torch.randn(2, 32, dtype=dtype) / 1000, tolerance=tolerance(dtype))


@pytest.mark.parametrize(("name", "call"), [("layer", "layer_norm"), ("rms", "rms_norm"), ("group", "layer_norm")])
def test_norms_use_the_fused_op(name, call):
    assert program(NORMS[name](), torch.randn(2, 6, 70)).report.ops[call] == 1


@FLOATS
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(35, 100), (3, 4, 5, 6), (10,)], ids=str)
def test_nll_loss(shape, weighted, reduction, dtype):
    classes = shape[len(shape) > 1]
    target = torch.randint(classes, shape[:1] + shape[2:] if len(shape) > 1 else ())
    target.view(-1)[1::3] = -100
    weight = (torch.rand(classes) + 0.5).to(dtype) if weighted else None
    scores = torch.randn(shape).log_softmax(int(len(shape) > 1)).to(dtype)
    check(lambda x, y: F.nll_loss(x, y, weight, reduction=reduction), scores, target)


@FLOATS
def test_cross_entropy_ignores_a_class(dtype):
    x, target = torch.randn(6, 10, dtype=dtype), torch.tensor([0, 3, 0, 9, 1, 2])
    check(lambda x, y: F.cross_entropy(x, y, ignore_index=0), x, target, tolerance=tolerance(dtype))


def test_nll_loss_uses_the_fused_op_only_where_it_does_not_round():
    x, target = torch.randn(5, 10), torch.randint(10, (5,))
    assert "moreh_nll_loss" in program(F.nll_loss, x.bfloat16(), target).report.ops
    assert not program(F.nll_loss, x, target).report.rounded
    check(F.nll_loss, x, target, tolerance=FLOAT32)


def test_norms_with_their_statistics():
    def f(x):
        return torch.native_layer_norm(x, (5, 7), None, None, 1e-5), torch.native_group_norm(
            x, None, None, 2, 6, 35, 3, 1e-5
        )

    check(f, torch.randn(2, 6, 5, 7) + 1, tolerance=MATRIX_UNIT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_gradients_that_ttnn_has_a_kernel_for(dtype):
    def f(gradient, x):
        gelus = [aten.gelu_backward(gradient, x, approximate=name) for name in ("none", "tanh")]
        softmaxes = [aten._softmax_backward_data(gradient, x.sigmoid(), dim, dtype) for dim in (0, -1)]
        return gelus, softmaxes, aten.silu_backward(gradient, x)

    aten, tolerance = torch.ops.aten, MATRIX_UNIT if dtype == torch.float32 else None
    check(f, torch.randn(2, 3, 37, dtype=dtype), torch.randn(2, 3, 37, dtype=dtype), tolerance=tolerance)
