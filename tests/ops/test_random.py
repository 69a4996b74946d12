"""The device draws other numbers than the CPU, so these compare distributions."""

import pytest
import torch
import torch.nn.functional as F

from tests.harness import compiled

DRAWS = {
    "rand": torch.rand_like,
    "rand_bfloat16": lambda x: torch.rand(x.shape, dtype=torch.bfloat16),
    "randn": torch.randn_like,
    "normal": lambda x: torch.normal(x, 3.0),
    "uniform": lambda x: x.clone().uniform_(-2, 5),
    "exponential": lambda x: x.clone().exponential_(2),
    "bernoulli": torch.bernoulli,
    "randint": lambda x: torch.randint(-3, 10, x.shape),
    "dropout": lambda x: F.dropout(x, 0.3),
    "multinomial": lambda x: torch.multinomial(x.reshape(-1, 4) * torch.arange(4), 1),
    "with_replacement": lambda x: torch.multinomial(x[0, :4] * torch.arange(4), 5000, replacement=True),
}


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    x = torch.full((100, 120), 0.25)
    got, want = compiled(DRAWS[name])(x), DRAWS[name](x)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    points = want.float().flatten()[:100]
    below = [(sample.float().reshape(-1, 1) <= points).float().mean(0) for sample in (got, want)]
    assert (below[0] - below[1]).abs().max() < 0.05


def test_the_seed_decides_and_each_draw_differs():
    run = compiled(lambda: (torch.rand(40), torch.rand(40)))
    torch.manual_seed(3)
    first, second = run(), run()
    torch.manual_seed(3)
    assert torch.equal(torch.cat(run()), torch.cat(first))
    assert len(torch.cat([*first, *second]).unique()) == 160


def test_a_permutation():
    drawn = compiled(lambda: torch.randperm(50))().tolist()
    assert drawn != sorted(drawn) == list(range(50))


def test_a_draw_has_its_operands_strides():
    x = torch.ones(2, 3, 4).transpose(1, 2)
    assert {y.stride() for y in compiled(lambda x: (F.dropout(x), torch.randn_like(x)))(x)} == {x.stride()}


def test_probabilities_are_checked():
    with pytest.raises(RuntimeError, match="probabilities must be finite"):
        compiled(lambda x: torch.multinomial(x, 1))(torch.tensor([1, torch.nan]))
