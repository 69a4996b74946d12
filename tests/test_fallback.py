"""What ttc cannot lower runs in PyTorch with one warning, or is refused. It is never wrong."""

import inspect
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from tests.harness import FLOAT32, assert_close, check, compiled, program


@torch.library.custom_op("ttc_tests::shift", mutates_args=())
def shift(x: torch.Tensor, *, by: float) -> tuple[torch.Tensor, torch.Tensor]:
    return x + by, x - by


shift.register_fake(lambda x, *, by: (torch.empty_like(x), torch.empty_like(x)))


def gamma_between(x):
    for _ in range(3):
        x = torch.lgamma(x.abs() + 3)
    return x * 2


GAMMA = re.escape(f"aten.lgamma at {__file__}:{inspect.getsourcelines(gamma_between)[1] + 2}: ttc has no lowering")


def test_one_warning_names_the_op_the_line_and_the_reason():
    with pytest.warns(ttc.FallbackWarning, match=GAMMA) as caught:
        check(gamma_between, torch.randn(5), fallback="warn")
    assert [warning.filename for warning in caught if warning.category is ttc.FallbackWarning] == [__file__]


def test_the_rest_stays_on_the_device():
    with pytest.warns(ttc.FallbackWarning):
        report = program(gamma_between, torch.randn(5), fallback="warn").report
    assert (report.ops["add"], report.ops["multiply"]) == (3, 1)
    assert [fallback.op for fallback in report.fallbacks] == ["aten.lgamma"]


@pytest.mark.parametrize("front_door", [lambda f, x: compiled(f)(x), program])
def test_error_raises_instead(front_door):
    with pytest.raises(ttc.TtcError, match=f'^{GAMMA}.*fallback="warn"'):
        front_door(gamma_between, torch.randn(5))


CASES = {
    "ttc_tests.shift": (lambda x: shift(x * 2, by=0.5)[1] + 1, torch.randn(3)),
    "linalg": (lambda x: torch.linalg.inv(x * 2).abs(), torch.eye(3) + 1),
    "miss the image": (nn.MaxPool2d(2, 1, 1, dilation=2), torch.randn(1, 8, 1, 4)),
    "wraps -1": (lambda x: x == -1, torch.tensor([255], dtype=torch.uint8)),
    "round to float16": (lambda x: (x - x.half().float(), x.half() == x), torch.randn(9)),
    "float64": (lambda x: x + 1e-12, torch.ones(3, dtype=torch.float64)),
    "uint8": (lambda x: x**3, torch.tensor([100], dtype=torch.uint8)),
    "does not fit int32": (lambda x: x * 2**40, torch.arange(3)),
    "storage": (lambda x: (x * 2)[:, ::2].as_strided((2, 2), (1, 2), 1), torch.randn(3, 4)),
    "depends on the data": (lambda x: x[x > 0] * 2, torch.randn(9)),
    "cond at .* depends on the data": (lambda x: torch.cond(x[0] > 0, lambda: x[1:] * 2, lambda: x * 2), torch.ones(4)),
    "only at run time": (lambda x: F.leaky_relu(x, x[0].item()), torch.tensor([0.5, -2])),
}


@pytest.mark.parametrize("reason", CASES)
def test_a_fallback_is_right(reason):
    with pytest.warns(ttc.FallbackWarning, match=reason):
        check(*CASES[reason], fallback="warn", tolerance=0)


def test_an_op_with_effects_does_not_take_its_graph_along():
    function, x = CASES["linalg"]
    with pytest.warns(ttc.FallbackWarning):
        inverse = program(function, x, fallback="warn")
    assert "abs" in inverse.report.ops
    assert_close(inverse(x), function(x), FLOAT32)


def test_grayskull_refuses_what_it_lacks():
    with pytest.raises(ttc.TtcError, match=r"grayskull has no ttnn\.floor"):
        program(torch.floor, torch.randn(3), device="reference", target="grayskull")


def test_random_ops_are_neither_merged_nor_hoisted():
    run = compiled(
        lambda x: (x + torch.rand(8, dtype=torch.float64), x + torch.rand(8, dtype=torch.float64)), fallback="warn"
    )
    with pytest.warns(ttc.FallbackWarning):
        draws = [*run(torch.zeros(8)), *run(torch.zeros(8))]
    assert len({tuple(draw.tolist()) for draw in draws}) == 4


def test_pytorchs_own_error_keeps_its_type():
    with pytest.warns(ttc.FallbackWarning), pytest.raises(torch.linalg.LinAlgError):
        compiled(lambda x: torch.linalg.cholesky(x * 1), fallback="warn")(-torch.eye(3))
