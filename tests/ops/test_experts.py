"""The ops of a mixture of experts: the grouped product, and the histogram that gives its offsets."""

import math
import re

import pytest
import torch
from torch import nn

import ttc
from tests.harness import BFLOAT16, EXACT, MATRIX_UNIT, assert_close, check, compiled, program
from ttc.dialects import tt


class Grouped(nn.Module):
    def __init__(self, experts, terms, columns, dtype=torch.bfloat16, product=torch._grouped_mm):
        super().__init__()
        self.weight, self.product = nn.Parameter(torch.randn(experts, columns, terms, dtype=dtype) / 8), product

    def forward(self, x, ends):
        return self.product(x, self.weight.transpose(1, 2), ends)


def ends_of(counts):
    return torch.tensor(counts).cumsum(0).int()


# The lengths of the runs. Those of one case have one sum, and so share a program.
RUNS = {
    "one_row": [[0, 0, 1], [1, 0, 0]],
    "a_row_for_each_expert_at_most": [[0, 1, 0, 0, 1, 1], [3, 0, 0, 0, 0, 0], [0, 0, 2, 0, 0, 1]],
    "one_block_for_each": [[4, 0, 5, 1], [0, 0, 0, 10]],
    "more_blocks_than_experts": [[1, 1, 268], [65, 65, 140], [270, 0, 0], [0, 128, 142], [0, 0, 270]],
    "one_expert": [[5]],
}


@pytest.mark.parametrize("name", RUNS)
@torch.no_grad()
def test_each_run_of_rows_meets_its_own_matrix(name):
    first = RUNS[name][0]
    model, x = Grouped(len(first), 72, 40), torch.randn(sum(first), 72).bfloat16()
    run = compiled(model)
    for ends in map(ends_of, RUNS[name]):
        assert_close(run(x, ends), model(x, ends), BFLOAT16)


@torch.no_grad()
def test_an_experts_infinity_stays_in_its_own_rows():
    model, x, ends = Grouped(3, 32, 32), torch.randn(40, 32).bfloat16(), ends_of([7, 0, 33])
    model.weight[1], x[8] = math.inf, math.inf
    others = torch.arange(40) != 8
    assert_close(compiled(model)(x, ends)[others], model(x, ends)[others], BFLOAT16)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, BFLOAT16), ({"precision": "bfloat8"}, BFLOAT16), ({"precision": "bfloat8", "fast_math": True}, 0.05)],
    ids=["keep", "bfloat8", "fast_math"],
)
def test_columns_that_fill_no_rectangle_of_cores_evenly(options, tolerance):
    """They are 67 tiles, and the sums take several steps."""
    x = torch.randn(2, 416).bfloat16()
    check(Grouped(3, 416, 2136), x, ends_of([1, 0, 1]), tolerance=tolerance, **options)


@pytest.mark.parametrize("precision", ["keep", "bfloat4"])
def test_a_core_that_makes_several_blocks_each_way(precision, monkeypatch):
    """As for a large model's experts. The last core's share reaches past the columns."""
    several = tt.Blocking("lhs", per_core=(2, 4), block=(1, 2, 1), subblock=(1, 2))
    monkeypatch.setattr(tt.experts, "best_on_rectangles", lambda *_: [several])
    model, x, ends = Grouped(2, 64, 200), torch.randn(70, 64).bfloat16(), ends_of([5, 65])
    model.weight.data = torch.randint(-3, 4, model.weight.shape).bfloat16()  # Each precision holds these exactly.
    closing = Grouped(2, 200, 64) if precision == "bfloat4" else None
    run = (lambda x, ends: closing(model(x, ends).relu(), ends)) if closing else model
    check(run, x, ends, precision=precision)


@pytest.mark.parametrize("counts", [[1, 0, 1, 0], [9, 0, 20, 3]], ids=["few", "many"])
def test_the_grouped_product_of_transformers_gives_zeros_after_the_last_run(counts):
    pytest.importorskip("transformers.integrations.moe")
    model = Grouped(4, 40, 50, torch.float32, torch.ops.transformers.grouped_mm_fallback)
    check(model, torch.randn(sum(counts) + 2, 40), ends_of(counts), tolerance=MATRIX_UNIT)


def test_matrices_that_are_inputs_and_groups_that_are_stacked():
    x, y = torch.randn(3, 8, 16).bfloat16(), torch.randn(3, 16, 24).bfloat16()
    check(lambda x, y, ends: (torch._grouped_mm(x, y), torch._grouped_mm(x[0], y + 1, ends)), x, y, ends_of([2, 5, 1]))


def test_groups_of_terms_are_refused_with_the_reason():
    x, y = torch.randn(8, 16).bfloat16(), torch.randn(16, 8).bfloat16()
    with pytest.raises(ttc.TtcError, match="can group only the rows of the first factor"):
        program(lambda x, y, ends: torch._grouped_mm(x, y, ends), x, y, ends_of([8, 8]))


@torch.no_grad()
def test_an_offset_beyond_the_rows_is_an_error():
    with pytest.raises(ttc.TtcError, match=r"_grouped_mm.*out of range"):
        compiled(Grouped(2, 8, 8))(torch.randn(3, 8).bfloat16(), ends_of([1, 3]))


@pytest.mark.parametrize(("rows", "experts"), [(2, 8), (8, 128), (130, 128), (4096, 8), (4096, 128)])
def test_the_padding_and_the_reads_stay_in_proportion(rows, experts):
    ends = torch.full((experts,), rows, dtype=torch.int32)
    text = program(Grouped(experts, 8, 8), torch.randn(rows, 8).bfloat16(), ends, device="reference").ir("tt")
    calls = [tuple(map(int, sizes)) for sizes in re.findall(r"tt\.sparse_matmul.*?tensor<1x(\d+)x(\d+)x8", text)]
    assert 0 < sum(blocks for blocks, _ in calls) <= min(rows, 2 * experts + rows // 256)
    assert sum(blocks * height for blocks, height in calls) <= 2 * rows + 64 * min(rows, experts)


@pytest.mark.parametrize(("bins", "low", "high"), [(10, 0, 1), (7, -0.7, 2.1), (100, -3, 3), (1, 0.5, 0.75)])
def test_histogram(bins, low, high):
    """The bins' own edges are among the elements, since rounding decides on which side they fall."""
    edges, special = torch.linspace(low, high, bins + 1), torch.tensor([math.nan, math.inf, -math.inf])
    x = torch.cat([torch.randn(300), edges, edges.nextafter(edges + 1), edges.nextafter(edges - 1), special])
    x = x[(x == 0) | ~(x.abs() < 1e-37)]  # The device takes a subnormal number for zero.
    check(lambda x: torch.histc(x, bins, low, high), x, tolerance=EXACT)


@pytest.mark.parametrize(("bins", "low", "high"), [(40, 0, 39), (6, -2, 3), (4, 0, 39)])
def test_histogram_of_integers(bins, low, high):
    check(lambda x: torch.histc(x.float(), bins, low, high), torch.randint(-5, 45, (3, 70)), tolerance=EXACT)


@pytest.mark.parametrize("precision", ["keep", "bfloat16"])
def test_offsets_are_exact_beyond_what_bfloat16_holds(precision):
    def offsets(chosen):
        counts = torch.histc(chosen.float(), 300, 0, 299)
        return counts.long(), counts.cumsum(0, dtype=torch.int32), counts.cumsum(0).int()

    check(offsets, torch.cat([torch.arange(300), torch.full((300,), 257)]), precision=precision)


def test_a_histogram_without_a_range_is_refused_with_the_reason():
    with pytest.raises(ttc.TtcError, match="pass min and max"):
        program(lambda x: torch.histc(x, 4), torch.randn(9))


def test_sorting_and_indexing_by_the_positions_of_a_sort():
    def route(scores):
        chosen, order = scores.topk(3).indices.flatten().sort(stable=True)
        return chosen, order, scores[order // 3], scores[order // -3], scores[chosen - 5]

    check(route, torch.randn(5, 7), tolerance=EXACT)
