"""The forms that ops take on large tensors, so as to stay in proportion and to keep the cores busy.

Small tensors take those forms here, with the limits lowered, so that the simulator can run them too.
"""

import pytest
import torch
import torch.nn.functional as F

from benchmarks.cores import on_few_cores
from tests.harness import BFLOAT16, EXACT, FLOAT32, MATRIX_UNIT, assert_close, check, program
from ttc.capture.decompositions import scattering, views
from ttc.passes.analysis import footprint
from ttc.passes.aten_to_tt import indexing, scans, windows
from ttc.passes.legalize import rows

aten = torch.ops.aten
slow = pytest.mark.slow


def _fast_only(cases, *fast):
    return [name if name in fast else pytest.param(name, marks=slow) for name in cases]


@pytest.fixture
def low_limits(monkeypatch):
    for module in (footprint, indexing, scans, windows):
        monkeypatch.setattr(module, "SMALL", 2**15)
    for module in (scattering, views):
        monkeypatch.setattr(module, "_LONG", 64)
    monkeypatch.setattr(footprint, "FEW_TILES", 4)


@pytest.fixture
def short_rows(monkeypatch):
    monkeypatch.setattr(rows, "_ROW_SHARE", 0.0004)  # 128 elements of float32.


MOVES = {
    "slice": lambda x: (x[..., 9:], x[..., 1::3], x[..., ::150], x.flatten()[5:-3]),
    "pad": lambda x: (F.pad(x, (9, 3)), F.pad(x, (250, 200, 1, 0)), F.pad(x[0, 0], (1, 1), value=2.0)),
    "concat": lambda x: (torch.cat([x, -x], 1), torch.cat([x, x[..., :7], -x], -1)),
    "repeat": lambda x: (x.repeat(1, 2, 1), x[..., :50].repeat(2, 1, 7), x[..., :1].expand(2, 3, 300).clone()),
}


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.int32, marks=slow)], ids=str)
@pytest.mark.parametrize("name", _fast_only(MOVES, "pad", "concat"))
def test_long_rows_are_split(name, dtype, short_rows):
    check(MOVES[name], (torch.randn(2, 3, 301) * 1000).to(dtype), tolerance=EXACT)


@slow
@pytest.mark.parametrize("name", MOVES)
def test_rows_longer_than_l1(name):
    check(MOVES[name], torch.randn(2, 3, 200_008), tolerance=EXACT)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [((1100,), 0), ((3, 70), 1), *(pytest.param(*case, marks=slow) for case in [((70, 5, 3), -2), ((2, 64, 9), 1)])],
)
def test_running_totals(shape, dim, low_limits):
    x = 1 + torch.randn(shape) / 50
    check(lambda x, n: (x.cumsum(dim), n.cumsum(dim), x.cumprod(dim), x.prod()), x, torch.randint(2**18, shape))


def _mask(*shape):
    return torch.rand(shape) < 0.6


SELECTIONS = {
    "masked_scatter": lambda: (torch.masked_scatter, torch.randn(5, 64), _mask(5, 64), torch.randn(8, 32)),
    "masked_scatter of odd sizes": lambda: (torch.masked_scatter, torch.randn(7, 331), _mask(331), torch.randn(1701)),
    "masked_scatter of rows": lambda: (torch.masked_scatter, torch.randn(2, 9, 8), _mask(2, 9, 1), torch.randn(36, 4)),
    "put by a full mask": lambda: (
        lambda x, mask, values: x.index_put((mask,), values),
        *(torch.randn(4, 32), torch.arange(128).reshape(4, 32) < 96, torch.randn(96)),
    ),
    "take": lambda: (torch.take, torch.randn(30, 40), torch.randint(-1200, 1200, (6, 35))),
    "take of integers": lambda: (torch.take, torch.randint(2**30, (30, 40)), torch.randint(1200, (211,))),
    "columns": lambda: (lambda x, i: (x[..., i], x.flip(-1)), torch.randn(2, 2, 90), torch.randint(-90, 90, (3, 5))),
    "diagonal": lambda: (lambda x: (x.diagonal(3, 1, 2), x.diagonal(-2, 2, 1)), torch.randn(2, 20, 30)),
    "unfold": lambda: (lambda x: (x.unfold(1, 25, 10), x.unfold(1, 4, 7)), torch.randn(2, 203, 3)),
    "reflection": lambda: (lambda x: (F.pad(x, (5, 3), "reflect"), F.pad(x, (0, 9), "reflect")), torch.randn(2, 99)),
    "argmax": lambda: (lambda x: (x.argmax(), x.argmin()), torch.randint(50, (12, 35)).float()),
    "topk": lambda: (lambda x: (*x.topk(3), *x.topk(2, largest=False)), torch.randn(2, 600)),
    "searchsorted": lambda: (torch.searchsorted, torch.randn(7).sort().values, torch.randn(20, 30)),
    "embedding": lambda: (F.embedding, torch.randint(9, (40, 1)), torch.randn(9, 32).bfloat16()),
}


@pytest.mark.parametrize("name", _fast_only(SELECTIONS, "masked_scatter", "take", "topk"))
def test_selections(name, low_limits):
    check(*SELECTIONS[name](), tolerance=EXACT)


@pytest.mark.ttnn
def test_a_source_that_is_too_short_is_reported(low_limits):
    with pytest.raises(Exception, match="out of range"):
        program(torch.masked_scatter, *(inputs := (torch.randn(101), torch.ones(101).bool(), torch.randn(100))))(
            *inputs
        )


@slow
def test_distances_in_slices(low_limits):
    check(lambda x, y: (torch.cdist(x, y, 1), F.pdist(y)), torch.randn(2, 21, 5), torch.randn(30, 5), tolerance=FLOAT32)


@slow
@pytest.mark.parametrize("seed", range(12))
def test_convolutions_in_bands(seed, low_limits):
    torch.manual_seed(seed)
    stride, padding, dilation, taps = (
        int(torch.randint(low, high, ())) for low, high in ((1, 5), (0, 7), (1, 3), (1, 5))
    )
    dims, groups, transposed = 1 + seed % 3, (1, 4)[seed % 2], seed % 4 == 3
    x = torch.randn(2, 4, *[(150,), (17, 8), (13, 7, 7)][dims - 1])
    weight = torch.randn(4, 4 // groups, *[taps] * dims)
    padding = padding % taps if transposed else padding
    window = [stride] * dims, [padding] * dims, [dilation] * dims, transposed, [0] * dims, groups

    def with_gradients(x, weight, gradient):
        gradients = aten.convolution_backward(gradient, x, weight, None, *window, [True, True, False])
        return aten.convolution(x, weight, None, *window), *gradients[:2]

    gradient = torch.randn_like(aten.convolution(x, weight, None, *window))
    check(with_gradients, x, weight, gradient, tolerance=MATRIX_UNIT)


@slow
@pytest.mark.parametrize("window", [([3, 2], [2, 1], [1, 1]), ([2, 2], [3, 3], [0, 0]), ([5, 3], [1, 2], [2, 0])])
def test_pooling_in_bands(window, low_limits):
    def pools(x):
        best, where = aten.max_pool2d_with_indices(x, *window, [1, 1], True)
        to_best = aten.max_pool2d_with_indices_backward(best, x, *window, [1, 1], True, where)
        spread = aten.avg_pool2d_backward(best, x, *window, True, False, None)
        means = F.avg_pool3d(x[None], *([first, *rest] for first, rest in zip((2, 1, 0), window, strict=True)), True)
        return best, where, to_best, spread, means, F.max_pool2d(-x, *window, ceil_mode=True)

    check(pools, torch.randn(2, 3, 14, 9))


FEW_LONG_ROWS = {
    "layer_norm": (lambda x, w: F.layer_norm(x + 3, w.shape, w, w), (30, 20_011)),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w), (2, 40_960)),
    "softmax": (lambda x, w: (x * w).softmax(-1), (9, 12_007)),
    "softmax of columns": (lambda x, w: x.softmax(0), (20_000, 32)),
    "reductions": (lambda x, w: (x.sum(-1), x.amax(-1), x.mean(), (x > w).sum(-1)), (40, 8192)),
    "reductions of one row": (lambda x, w: (x.sum(), x.amin(), (x > w / 2).sum()), (16_384,)),
    "outer sum": (lambda x, w: x.sum(0), (2048, 32, 32)),
    "argmax": (lambda x, w: x.argmax(-1), (96, 128, 21)),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=slow)], ids=str)
@pytest.mark.parametrize("name", _fast_only(FEW_LONG_ROWS, "rms_norm", "softmax"))
@torch.no_grad()
def test_no_op_keeps_to_a_few_cores(name, dtype, device):
    function, shape = FEW_LONG_ROWS[name]
    inputs = torch.randn(shape).to(dtype), torch.randn(shape[-1]).to(dtype)
    run = program(function, *inputs)
    assert_close(run(*inputs), function(*inputs), BFLOAT16 if dtype == torch.bfloat16 else MATRIX_UNIT)
    if device.kind == "emulated":  # A fill of the padding touches only the tiles at the edge.
        assert not [op for op in on_few_cores(device, lambda: run(*inputs)) if "FillPad" not in op.name]


IN_PROPORTION = {
    "masked_scatter": lambda: (torch.masked_scatter, torch.randn(600, 1024), _mask(600, 1024), torch.randn(500, 1024)),
    "cumsum": lambda: (lambda x: x.cumsum(0), torch.randn(2**19)),
    "columns": lambda: (lambda x, y: (x * y).relu(), torch.randn(2**16, 1, 1), torch.randn(2**16, 1, 1)),
    "pooling": lambda: (lambda x: F.max_pool2d(x, 9, 1, 4), torch.randn(1, 1, 480, 640)),
    "convolution": lambda: (F.conv3d, torch.randn(1, 32, 40, 48, 48), torch.randn(32, 32, 5, 3, 3)),
}


@slow
@pytest.mark.ttnn
@pytest.mark.parametrize("name", IN_PROPORTION)
@torch.no_grad()
def test_memory_stays_in_proportion(name, device, peak_memory):
    function, *inputs = IN_PROPORTION[name]()
    run, want = program(function, *inputs, opt_level=1), function(*inputs)  # This level keeps all tensors in DRAM.
    assert_close(run(*inputs), want, MATRIX_UNIT)
    at_rest = device.allocated("DRAM")
    peak = (peak_memory(lambda: run(*inputs)) - at_rest) * device.target.banks
    assert peak < 8 * sum(x.nbytes for x in (*inputs, want))
