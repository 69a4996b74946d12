"""The minimum cut that chooses layouts, against trying every cut."""

import itertools
import random

import pytest

from ttc.passes.analysis.minimum_cut import sink_side


@pytest.mark.parametrize("density", [0.1, 0.3, 0.7])
def test_it_finds_the_smallest_side_among_the_cheapest_cuts(density):
    draw, inner = random.Random(0), "abcdef"
    sides = [{"sink", *chosen} for size in range(len(inner) + 1) for chosen in itertools.combinations(inner, size)]
    for _ in range(100):
        pairs = itertools.permutations(["source", "sink", *inner], 2)
        costs = {pair: draw.randrange(6) for pair in pairs if draw.random() < density} | {("a", "sink"): 1}
        prices = [sum(cost for (a, b), cost in costs.items() if a not in side and b in side) for side in sides]
        assert sink_side(costs, "source", "sink") == sides[prices.index(min(prices))]
