"""Selections by mask: those that go back under their mask, or are reduced, run on the device."""

import pytest
import torch
import torch.nn.functional as F

import ttc
from tests.harness import FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, assert_gradients_close, check, compiled, program

slow = pytest.mark.slow
WEIGHT = torch.randn(8, 8, generator=torch.Generator().manual_seed(1))


def put(x, index, values):
    y = x.clone()
    y[index] = values
    return y


def zeroed(x, m):
    y = x + 1
    y[m] *= 0
    return y


def added(x, m):
    y = x * 2
    y[m] += torch.arange(32.0).view(4, 8)
    return y


def expert(x, m):
    (tokens,) = torch.where(m.flatten())
    rows = x.flatten(0, 1)
    return torch.zeros_like(rows).index_add(0, tokens, rows[tokens].tanh() * rows[tokens, :1])


def by_coordinates(x, m):
    places = m.nonzero(as_tuple=True)
    return put(x, places, x[places] + places[1][:, None])


def divided(x, m):
    n = (x * 2).long()
    return put(n, n != 0, 12 // n[n != 0])


def looked_up(x, m):
    ids = torch.where(m, 3, -100)
    return put(x, m, WEIGHT[ids[m] - 1])


def loss(x, m):
    return F.cross_entropy(x[m], torch.where(m, 3, 99)[m])


CASES = {
    "zeroed": zeroed,
    "added": added,
    "spelled twice": lambda x, m: put(x, x > 0, x[x > 0].log()),
    "mean": lambda x, m: x[x > 0].sqrt().mean(),
}
SLOW_CASES = {
    "layers": lambda x, m: put(x, m, F.linear(F.layer_norm(x[m], (8,)), WEIGHT, WEIGHT[0]).softmax(-1) @ WEIGHT),
    "two operands": lambda x, m: put(x, m, x[m] * x.cos()[m] + WEIGHT[0]),
    "later dimension": lambda x, m: put(x, (slice(None), m[0]), x[:, m[0]].exp()),
    "views": lambda x, m: put(x, m, x[m].view(-1, 2, 4).transpose(1, 2).reshape(-1, 8)),
    "halves": lambda x, m: put(x, m, torch.cat(x[m].chunk(2, -1)[::-1], -1) - x[m].mean(-1, keepdim=True)),
    "made alike": lambda x, m: put(x, m, torch.ones_like(x[m]) + x[m][:, 0, None]),
    "reduced": lambda x, m: (x[m].sum(0), x[m].mean(0), x.masked_select(m[..., None]).sum(), (x[m] > 2).any()),
    "error": lambda x, m: F.mse_loss(x[m], x.sin()[m]) + F.smooth_l1_loss(x[m], x.cos()[m]),
    "spread": lambda x, m: (x[m].std(), x[m].var(0, correction=0)),
    "columns": lambda x, m: put(x, m, F.pad(torch.einsum("ab,bc->ac", x[m], WEIGHT)[:, [5, 0, 2]], (2, 3))),
    "counted": lambda x, m: x[m].sum() / x[m].shape[0],
    "one less": lambda x, m: x[m].sum() / (x[m].shape[0] - 1) + 1 / max(1, x[m].shape[0]),
    "extremes": lambda x, m: (x[m].amax(0), x[m].min()),
    "crossed": lambda x, m: x[0, :1, :5].masked_select(m[0, :, None]).sum(),
    "cast": lambda x, m: put(torch.zeros_like(x).long(), x > 0, x.log()[x > 0].long()),
    "known count": lambda x, m: (x[m] + torch.ones(4, 8)).cumsum(0),
    "other places": lambda x, m: put(x, m.flip(1), x[m] + torch.ones(4, 8)),
    **{f.__name__: f for f in (expert, by_coordinates, divided, looked_up, loss)},
}
EVERY = [*CASES, *(pytest.param(name, marks=slow) for name in SLOW_CASES)]
CASES |= SLOW_CASES


def inputs():
    return torch.randn(2, 5, 8), torch.tensor([[1, 0, 0, 1, 0], [0, 1, 1, 0, 0]]).bool()


@pytest.mark.parametrize("name", EVERY)
def test_a_selection_runs_on_the_device(name):
    check(CASES[name], *inputs(), tolerance=MATRIX_UNIT)


@slow
@pytest.mark.parametrize("name", CASES)
def test_a_program_takes_another_mask(name):
    x, m = inputs()
    run = program(CASES[name], x, m)
    assert_close(run(-x, m.roll(1, 1)), CASES[name](-x, m.roll(1, 1)), MATRIX_UNIT)


@slow
@pytest.mark.parametrize("name", ["zeroed", "added", "spelled twice", "mean", "error", "expert", "loss", "views"])
def test_the_other_rows_reach_no_gradient(name):
    x, m = inputs()
    x.requires_grad_()
    got, want = (torch.autograd.grad(f(x, m).sin().sum(), x) for f in (compiled(CASES[name]), CASES[name]))
    assert_gradients_close(got, want, MATRIX_UNIT)


@slow
def test_the_other_rows_reach_no_weight():
    x, m = inputs()
    x[~m] = torch.nan
    layer = torch.nn.Linear(8, 8)

    def f(x, m):
        return put(torch.zeros_like(x), m, layer(x[m]).tanh())

    got, want = (torch.autograd.grad(g(x, m).sum(), list(layer.parameters())) for g in (compiled(f), f))
    assert_gradients_close(got, want, MATRIX_UNIT)


@slow
@pytest.mark.parametrize("name", ["zeroed", "mean", "made alike"])
def test_any_size_and_any_count(name):
    run = torch.compile(CASES[name], backend="ttc", fullgraph=True, dynamic=True, options=OPTIONS)
    for length, share in ((5, 0.0), (7, 1.0), (7, 0.5)):
        x, m = torch.randn(3, length, 8), torch.rand(3, length) < share
        assert_close(run(x, m), CASES[name](x, m), FLOAT32)


@slow
@pytest.mark.parametrize("name", ["added", "known count"])
def test_a_wrong_count_is_an_error(name):
    x, m = inputs()
    with pytest.raises(RuntimeError, match="must select a place for each value"):
        compiled(CASES[name])(x, ~m)


@slow
def test_a_wrong_count_of_values_for_the_coordinates_is_an_error():
    with pytest.raises(RuntimeError, match="must select a place for each value"):
        compiled(lambda x, m: put(x, m.nonzero(as_tuple=True), WEIGHT[:3]))(*inputs())


@slow
def test_an_empty_selection_has_no_largest_row():
    x, m = inputs()
    with pytest.raises(RuntimeError, match=r"mask .*selects"):
        compiled(lambda x, m: x[m].amax(0))(x, m & False)


@slow
def test_selected_indices_keep_their_range():
    def f(x, index):
        return put(x, index[index != 3], 1.0)

    check(f, torch.randn(8), torch.tensor([-8, 3, -1, 5]))
    for outside in (8, -9):
        with pytest.raises((IndexError, RuntimeError), match="out of"):
            compiled(f)(torch.randn(8), torch.tensor([0, 3, outside, 5]))


@slow
def test_a_refusal_names_the_op_that_needs_the_size():
    with pytest.raises(ttc.TtcError, match=r"aten\.cumsum at .*test_selections\.py:\d+ needs the selected"):
        program(UNKNOWN_SIZES["rows meet"], *inputs())


@slow
def test_a_branch_on_the_count_is_refused_in_one_line(capsys):
    with pytest.raises(ttc.TtcError, match=r"test_selections\.py:\d+: .*data-dependent"):
        program(lambda x, m: x[m].mean() if x[m].numel() > 0 else x.sum(), *inputs())
    assert "def forward" not in capsys.readouterr().err


UNKNOWN_SIZES = {
    "filled with the count": lambda x, m: torch.full((), x[m].shape[0]),
    "rows meet": lambda x, m: put(x, m, x[m].cumsum(0)),
    "another mask": lambda x, m: put(x, m.flip(1), x[m]),
    "softmax of the rows": lambda x, m: put(x, m, x[m].softmax(0)),
    "flipped": lambda x, m: x[m].flip(0),
    "joined": lambda x, m: torch.cat([x[m], x[~m]]),
    "scattered": lambda x, m: x.masked_scatter(m[..., None], x[m] * 2),
    "sorted": lambda x, m: x[x > 0].sort().values,
    "unique": lambda x, m: x.round().unique() * 2,
    "repeated": lambda x, m: x[0].repeat_interleave(m[0].long(), 0).tril(),
    "counted range": lambda x, m: torch.arange(m.sum().item()).flip(0),
    "diagonal": lambda x, m: x[m].diagonal(),
    "spectrum": lambda x, m: torch.fft.rfft(x[m]).abs(),
}


@slow
@pytest.mark.parametrize("name", UNKNOWN_SIZES)
def test_any_other_unknown_size_falls_back_or_is_refused_with_its_line(name):
    function = UNKNOWN_SIZES[name]
    with pytest.warns(ttc.FallbackWarning, match=r"test_selections\.py:\d+"):
        check(function, *inputs(), fallback="warn")
    with pytest.raises(ttc.TtcError, match=r"test_selections\.py:\d+"):
        program(function, *inputs())


@slow
def test_a_gradient_that_pytorch_cannot_trace_without_its_data_falls_back():
    def f(x, m):
        return x[m].prod()

    x, m = inputs()
    x.requires_grad_()
    with pytest.warns(ttc.FallbackWarning, match=r"getitem at .*test_selections\.py:\d+: its size depends") as seen:
        assert_close(torch.autograd.grad(compiled(f, fallback="warn")(x, m), x), torch.autograd.grad(f(x, m), x), 0)
    assert not any("Traceback" in str(warning.message) for warning in seen)
