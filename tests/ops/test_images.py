"""What ttnn has no window kernel for: other convolutions and pools, resizing, sampling, and the gradients."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from tests.harness import BFLOAT16, EXACT, FLOAT32, MATRIX_UNIT, assert_close, check, compiled, program

aten = torch.ops.aten


def in_dtypes(cases):
    """Every other case runs in one dtype, by turns. The rest are slow tests."""
    dtypes = (torch.float32, torch.bfloat16)
    params = [
        pytest.param(name, dtype, marks=[pytest.mark.slow] * bool((i + 2 * j) % 4), id=f"{name}-{str(dtype)[6:]}")
        for i, name in enumerate(cases)
        for j, dtype in enumerate(dtypes)
    ]
    return pytest.mark.parametrize(("name", "dtype"), params)


def tolerance(dtype, of_float32):
    return of_float32 if dtype == torch.float32 else BFLOAT16


def widened(function):
    """In eager, in float32, since the CPU lacks some of the bfloat16 kernels."""

    def call(*inputs):
        if torch.compiler.is_compiling():
            return function(*inputs)
        return function(*(x.float() if x.is_floating_point() else x for x in inputs)).to(inputs[0].dtype)

    return call


CONVOLUTIONS = {
    "strided": (lambda: nn.Conv2d(3, 5, (3, 2), (2, 3), (1, 0)), (2, 3, 8, 9)),
    "pointwise": (lambda: nn.Conv2d(3, 5, 1), (2, 3, 4, 5)),
    "depthwise": (lambda: nn.Conv2d(6, 6, 3, 2, 2, 2, groups=6), (2, 6, 7, 8)),
    "multiplier": (lambda: nn.Conv1d(4, 12, 1, groups=4), (2, 4, 9)),
    "volume": (lambda: nn.Conv3d(4, 6, (2, 3, 3), (1, 2, 1), 1, (2, 1, 1), groups=2), (2, 4, 4, 5, 3)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), 2, dilation=(1, 2)), (2, 4, 3, 5)),
    "transposed_signal": (lambda: nn.ConvTranspose1d(5, 3, 8, 4, 2), (1, 5, 7)),
    "transposed_depthwise": (lambda: nn.ConvTranspose3d(3, 3, 2, 3, groups=3), (1, 3, 2, 3, 2)),
}


@in_dtypes(list(CONVOLUTIONS)[3:])
def test_convolution(name, dtype):
    build, shape = CONVOLUTIONS[name]
    check(build().to(dtype), torch.randn(shape, dtype=dtype), tolerance=tolerance(dtype, MATRIX_UNIT))


def convolution_gradients(conv, x, masks):
    window = conv.stride, conv.padding, conv.dilation, conv.transposed, conv.output_padding, conv.groups

    def gradients(*tensors):
        results = [aten.convolution_backward(*tensors, [conv.out_channels], *window, mask) for mask in masks]
        return [
            x for mask, found in zip(masks, results, strict=True) for x, kept in zip(found, mask, strict=True) if kept
        ]

    return gradients, torch.randn_like(conv(x)), x, conv.weight.detach()


@in_dtypes(CONVOLUTIONS)
def test_convolution_gradients(name, dtype):
    build, shape = CONVOLUTIONS[name]
    call = convolution_gradients(build().to(dtype), torch.randn(shape, dtype=dtype), [[True] * 3])
    check(*call, tolerance=tolerance(dtype, MATRIX_UNIT))


def test_some_of_the_convolution_gradients():
    masks = [[bool(number & bit) for bit in (1, 2, 4)] for number in range(1, 7)]
    check(*convolution_gradients(nn.Conv1d(3, 4, 1), torch.randn(2, 3, 5), masks), tolerance=MATRIX_UNIT)


def test_a_computed_weight_stays_on_the_device(traffic):
    inputs = torch.randn(1, 3, 8, 8), torch.randn(4, 3, 3, 3)
    run = program(lambda x, weight: F.conv2d(x, weight * 2), *inputs)
    assert_close(run(*inputs), F.conv2d(inputs[0], inputs[1] * 2), MATRIX_UNIT)
    assert len(traffic["down"]) == 1


MAX_POOLS = {
    "padded": (lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), (2, 3, 20, 17)),
    "dilated": (lambda x: F.max_pool2d(x, (2, 3), (1, 2), 1, 2, True, return_indices=True), (3, 7, 8)),
    "signal": (lambda x: F.max_pool1d(x, 4, 3, 2, return_indices=True), (2, 3, 11)),
    "larger_than_the_image": (lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True), (1, 3, 2, 6)),
    "volume": (lambda x: F.max_pool3d(x, 2, ceil_mode=True, return_indices=True), (2, 3, 3, 4, 5)),
    "adaptive": (lambda x: F.adaptive_max_pool2d(x, (3, 7), return_indices=True), (2, 3, 8, 5)),
    "adaptive_volume": (lambda x: F.adaptive_max_pool3d(x, (1, 2, 3), return_indices=True), (3, 3, 4, 5)),
}
MEAN_POOLS = {
    "larger_than_the_image": (lambda x: F.avg_pool2d(x, (5, 3), 2, 1, ceil_mode=True), (2, 3, 2, 6)),
    "volume": (lambda x: F.avg_pool3d(x, 3, 2, 1, True, False), (2, 3, 4, 5, 6)),
    "adaptive": (lambda x: F.adaptive_avg_pool2d(x, (3, 7)), (3, 8, 5)),
    "divisor": (lambda x: F.avg_pool3d(x, (1, 2, 2), divisor_override=3), (3, 2, 5, 4)),
    "adaptive_volume": (lambda x: F.adaptive_avg_pool3d(x, (2, 2, 3)), (2, 3, 3, 4, 5)),
}


@in_dtypes(MAX_POOLS)
def test_max_pools_are_exact_and_name_the_first_of_equals(name, dtype):
    pool, shape = MAX_POOLS[name]
    values = torch.tensor([-math.inf, torch.finfo(dtype).min, -1.1, -1.1 - 2e-7, -1.1 + 2e-7, -3], dtype=dtype)
    check(pool, values[torch.randint(len(values), shape)], tolerance=EXACT)


def test_float32_maxima_equal_their_pixels():
    check(lambda x: F.max_pool2d(x, 3, 1, 1) == x, torch.randn(1, 2, 6, 7))


def test_windows_of_integers_are_exact():
    def windows(x, weight):
        return F.max_pool2d(x, 2, padding=1), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.conv2d(x, weight)

    check(windows, torch.randint(-(2**25), 2**25, (2, 5, 6)), torch.randint(-3, 4, (3, 2, 2, 2)))


@in_dtypes(MEAN_POOLS)
def test_average_pools(name, dtype):
    pool, shape = MEAN_POOLS[name]
    check(widened(pool), torch.randn(shape, dtype=dtype))


def backward_of(function, x):
    """The aten op that differentiates `function`, and the tensors that autograd gives it."""
    calls = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args, kwargs=None):
            calls.extend([(op, args)] * ("backward" in op.name()))
            return op(*args, **kwargs or {})

    result = torch.utils._pytree.tree_leaves(function(x.float().requires_grad_()))[0]
    with Recorder():
        result.backward(torch.randn_like(result))
    ((op, args),) = calls
    places = [i for i, arg in enumerate(args) if torch.is_tensor(arg)]
    tensors = [args[i].detach().to(x.dtype) if args[i].is_floating_point() else args[i] for i in places]
    constants = [None if i in places else arg for i, arg in enumerate(args)]

    def call(*given):
        return op(*(given[places.index(i)] if i in places else arg for i, arg in enumerate(constants)))

    return widened(call), *tensors


POOLS = {f"max_{name}": case for name, case in MAX_POOLS.items()} | MEAN_POOLS


@in_dtypes(POOLS)
def test_pool_gradients(name, dtype):
    pool, shape = POOLS[name]
    check(*backward_of(pool, torch.randn(shape, dtype=dtype)))


RESIZES = {
    "nearest_double": ({"scale_factor": 2}, (2, 3, 4, 5)),
    "nearest": ({"scale_factor": (1.7, 0.6)}, (2, 3, 7, 9)),
    "nearest_signal": ({"size": 13}, (2, 3, 5)),
    "nearest_exact": ({"size": (3, 7, 2), "mode": "nearest-exact"}, (2, 3, 4, 5, 3)),
    "linear": ({"scale_factor": 2.5, "mode": "linear"}, (2, 3, 7)),
    "bilinear": ({"scale_factor": (1.7, 0.6), "mode": "bilinear"}, (2, 3, 7, 9)),
    "bilinear_corners": ({"size": (1, 35), "mode": "bilinear", "align_corners": True}, (1, 3, 7, 9)),
    "bicubic": ({"scale_factor": (1.1, 2.3), "mode": "bicubic"}, (2, 3, 7, 5)),
    "trilinear": ({"size": (5, 4, 2), "mode": "trilinear"}, (2, 3, 3, 4, 5)),
    "bilinear_antialiased": ({"size": (3, 11), "mode": "bilinear", "antialias": True}, (2, 3, 10, 9)),
    "lanczos": ({"size": (12, 4), "mode": "lanczos", "antialias": True}, (2, 3, 10, 9)),
    "bicubic_antialiased": ({"scale_factor": 0.45, "mode": "bicubic", "antialias": True}, (2, 3, 10, 9)),
    "nearest_exact_smaller": ({"size": (2, 3), "mode": "nearest-exact"}, (2, 3, 8, 9)),
}


@in_dtypes(RESIZES)
def test_resizing(name, dtype):
    options, shape = RESIZES[name]
    allowed = EXACT if name.startswith("nearest") else tolerance(dtype, MATRIX_UNIT)
    check(widened(lambda x: F.interpolate(x, **options)), torch.randn(shape, dtype=dtype), tolerance=allowed)


@in_dtypes(RESIZES)
def test_resizing_gradients(name, dtype):
    options, shape = RESIZES[name]
    call = backward_of(lambda x: F.interpolate(x, **options), torch.randn(shape, dtype=dtype))
    check(*call, tolerance=tolerance(dtype, MATRIX_UNIT))


def test_resizing_between_convolutions_stays_whole_and_channels_last():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Upsample(scale_factor=2), nn.ConvTranspose2d(8, 8, 2, 2)).bfloat16()
    ops = program(model.append(nn.Conv2d(8, 3, 3).bfloat16()), torch.randn(1, 3, 6, 6).bfloat16()).report.ops
    assert (ops["permute"], ops["upsample"], ops["conv_transpose2d"]) == (2, 1, 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("options", "is_native"),
    [
        ({"scale_factor": (2, 3)}, True),
        ({"size": (3, 35)}, True),
        ({"scale_factor": (1, 41)}, False),  # PyTorch's rounding gives the first pixel 42 copies.
        ({"scale_factor": (2.3, 2)}, False),  # Twice as high, but not by repeating each row.
    ],
)
def test_upsampling_by_whole_factors(options, is_native, dtype):
    f, x = partial(F.interpolate, **options), torch.randn(2, 37, 3, 5, dtype=dtype)
    run = program(f, x)
    assert ("upsample" in run.report.ops) == is_native
    assert_close(run(x), f(x), EXACT)


def test_upsampling_stays_in_l1_and_splits_over_a_mesh():
    def f(x):
        return F.interpolate(x.neg(), scale_factor=2).neg()

    run = program(f, x := torch.randn(4, 5, 3, 3), device="reference", target="wormhole", chips=2)
    (upsample,) = (line for line in run.ir("tt").splitlines() if "tt.upsample" in line)
    assert "2x6x6x5xf32, row_major, l1, split" in upsample
    assert_close(run(x), f(x), EXACT)


@pytest.mark.parametrize(("dtype", "shape"), [(torch.float32, (2, 3, 7, 6)), (torch.bfloat16, (3, 7, 6))], ids=str)
def test_unfold_and_fold(dtype, shape):
    x, window = torch.randn(shape, dtype=dtype), {"kernel_size": (2, 3), "dilation": (2, 1), "padding": 1, "stride": 2}
    check(lambda x: F.unfold(x, **window), x, tolerance=EXACT)
    check(lambda x: F.fold(x, shape[-2:], **window), torch.randn_like(F.unfold(x, **window)))


SAMPLERS = {
    "bilinear": ("bilinear", "zeros", False, (5, 6)),
    "nearest": ("nearest", "border", True, (5, 6)),
    "bicubic": ("bicubic", "reflection", False, (5, 6)),
}


def sample(mode, padding, align_corners, size, dtype=torch.float32):
    inputs = torch.randn(2, 3, *size, dtype=dtype), 2 * torch.randn(2, *size[::-1], len(size), dtype=dtype)
    return widened(lambda x, grid: F.grid_sample(x, grid, mode, padding, align_corners)), *inputs


@in_dtypes(SAMPLERS)
def test_grid_sample(name, dtype):
    check(*sample(*SAMPLERS[name], dtype))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "size"), [("bilinear", (3, 1, 4)), ("nearest", (2, 3, 4)), ("bicubic", (4, 3))], ids=str
)
def test_grid_sample_and_its_gradients(mode, size, padding, align_corners):
    function, *inputs = sample(mode, padding, align_corners, size)
    check(function, *inputs)
    inputs, runs = [x.requires_grad_() for x in inputs], (compiled(function), function)
    assert_close(*(torch.autograd.grad(run(*inputs).square().sum(), inputs) for run in runs), 10 * FLOAT32)


AXES = st.tuples(*map(st.sampled_from, ([1, 2, 5, 9], [1, 2, 3, 4], [1, 2, 3], [0, 1, 2], [1, 2, 3])))
CHANNELS = st.sampled_from([1, 2, 17])


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.lists(AXES, min_size=1, max_size=3), CHANNELS, CHANNELS, st.sampled_from([1, 3]), st.booleans(), st.booleans()
)
def test_random_convolutions_and_their_gradients(axes, given, made, groups, transposed, wide):
    if transposed:
        assume(all((n - 1) * s + d * (k - 1) >= 2 * p for n, k, s, p, d in axes))
    else:
        assume(all(n + 2 * p > d * (k - 1) for n, k, _, p, d in axes))
    size, kernel, stride, padding, dilation = zip(*axes, strict=True)
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{len(axes)}d")
    dtype = torch.float32 if wide else torch.bfloat16
    conv = kind(given * groups, made * groups, kernel, stride, padding, dilation=dilation, groups=groups, dtype=dtype)
    x = torch.randn(2, given * groups, *size, dtype=dtype) + 1
    check(conv, x, tolerance=tolerance(dtype, MATRIX_UNIT))
    check(*convolution_gradients(conv, x, [[True] * 3]), tolerance=tolerance(dtype, MATRIX_UNIT))


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(AXES, min_size=1, max_size=3), st.sampled_from(["max", "avg"]), st.booleans(), st.booleans())
def test_random_pools_and_their_gradients(axes, kind, adaptive, flag):
    size, kernel, stride, padding, dilation = zip(*axes, strict=True)
    window = (kernel,) if adaptive else (kernel, stride, [min(p, k // 2) for p, k in zip(padding, kernel, strict=True)])
    options = {} if adaptive else {"ceil_mode": flag}
    if kind == "max":
        options |= {"return_indices": True} | ({} if adaptive else {"dilation": tuple(map(min, dilation, size))})
    x, function = torch.randn(2, 3, *size), getattr(F, f"{'adaptive_' * adaptive}{kind}_pool{len(axes)}d")
    assume(not adaptive or max(kernel) > 1)  # That is a mean.
    try:
        function(x, *window, **options)
    except RuntimeError:
        assume(False)
    check(lambda x: function(x, *window, **options), x, tolerance=EXACT if kind == "max" else BFLOAT16)
    check(*backward_of(lambda x: function(x, *window, **options), x), tolerance=FLOAT32)
