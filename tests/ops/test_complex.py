"""Complex numbers as pairs of real tensors, and Fourier transforms."""

import re

import pytest
import torch
import torch.nn.functional as F
from torch import fft
from torch.utils._pytree import tree_map_only

import ttc
from tests.harness import EXACT, FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, compiled, program

slow = pytest.mark.slow


def pairs(tree):
    return tree_map_only(torch.Tensor, lambda x: torch.view_as_real(x.resolve_conj()) if x.is_complex() else x, tree)


@torch.no_grad()
def check(function, *inputs, tolerance=FLOAT32, **options):
    got, want = compiled(function, **options)(*inputs), function(*inputs)
    assert tree_map_only(torch.Tensor, torch.is_complex, got) == tree_map_only(torch.Tensor, torch.is_complex, want)
    assert_close(pairs(got), pairs(want), tolerance)


def numbers(*shape):
    return torch.randn(shape, dtype=torch.complex64)


def written(z, w, x):
    y = z.clone()
    y[1:, ::2] = w[:-1, 1::2]
    y[0] = 2j
    y.imag[2] = x[0]
    y[x > 1] = 0
    return y


MOVES = {
    "views": lambda z, w, x: (
        z.T[1:],
        z.flip(0),
        z.roll(2, 1),
        z.diagonal(),
        z.split([1, 5], 1),
        z[None].expand(2, 5, 6),
    ),
    "joined": lambda z, w, x: (torch.cat([z, x]), torch.stack([z, w]), F.pad(z, (1, 2)), torch.where(x > 0, z, 1j)),
    "indexed": lambda z, w, x: (z[torch.tensor([3, 0])], z.gather(1, x.argsort(1))),
    "parts": lambda z, w, x: (z.real, z.conj().imag, torch.view_as_real(w), torch.complex(x, x[0]), x.to(z.dtype)),
    "of pairs": lambda z, w, x: (torch.view_as_complex(x.view(5, 3, 2)), torch.view_as_complex(x[0, :2])),
    "conjugates": lambda z, w, x: ((y := z.flip(1)), y.conj(), w.mH.clone(), w.conj_physical()),
    "compared": lambda z, w, x: (z == z.conj(), z != w, z == 0, z.isnan(), z.isinf(), z.bool()),
    "written": written,
}
FORMULAS = {
    "products": lambda z, w, x: (z * w.conj() + x, (2 - 1j) * z - w, 1 - z, torch.add(z, w, alpha=2j), x * 1j),
    "quotients": lambda z, w, x: (z / w, x / w, z / x, z / 2j, w.reciprocal(), z.sgn()),
    "polar": lambda z, w, x: (z.abs(), z.angle(), torch.polar(x.abs(), x), w.abs().square(), x.angle()),
    "extremes": lambda z, w, x: (
        (z * 1e30).abs() / 1e30,
        (z * 1e-25).abs() * 1e25,
        z * 1e25 / (w * 1e25),
        (z * 0).sgn(),
    ),
    "functions": lambda z, w, x: (z.exp(), z.log(), z.sqrt(), z.sin(), z.cos(), z.tanh(), (1j * x).exp()),
    "powers": lambda z, w, x: (z**2, z**-3, z**0, z**0.3, z**w, 2**z, (z * 0) ** 0.3),
    "sums": lambda z, w, x: (z.sum(), z.mean(0), z.cumsum(1), z.var(0), torch.linalg.vector_norm(z, dim=1)),
}


def operands():
    return numbers(5, 6), numbers(5, 6), torch.randn(5, 6)


@slow
@pytest.mark.parametrize("name", MOVES)
def test_moves_are_exact(name):
    check(MOVES[name], *operands(), tolerance=EXACT)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name != "products")) for name in FORMULAS])
def test_arithmetic(name):
    check(FORMULAS[name], *operands())


@slow
def test_matrix_products():
    def f(z, w, x):
        return (
            z @ w.mH,
            F.linear(z, w, w[:, 0]),
            torch.einsum("ab,cb->ac", z, w),
            torch.addmm(z[:, :5], z, w.T, beta=1j),
        )

    check(f, *operands(), tolerance=MATRIX_UNIT)


@slow
def test_an_input_may_be_a_conjugate_view():
    z, w, _ = operands()
    check(lambda z, w: (z * w, z.imag + 1), z.conj(), w)


class Oscillators(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.turn = torch.nn.Parameter(torch.polar(torch.ones(6), torch.arange(6.0)))
        self.register_buffer("state", torch.zeros(5, 6, dtype=torch.complex64))

    def forward(self, x):
        self.state.mul_(self.turn.conj()).add_(x)
        return self.state * 2


@slow
@torch.no_grad()
def test_weights_and_buffers_in_a_saved_program(tmp_path):
    x = torch.randn(5, 6)
    run, eager = program(Oscillators(), x), Oscillators()
    assert_close(pairs(run(x)), pairs(eager(x)), FLOAT32)
    run.save(tmp_path / "saved")
    loaded = ttc.load(tmp_path / "saved", device=OPTIONS["device"])
    for _ in range(2):
        assert_close(pairs(loaded(x)), pairs(eager(x)), FLOAT32)


@slow
def test_a_loop_may_carry_them():
    def f(z):
        return torch.while_loop(lambda i, z: i < 3, lambda i, z: (i + 1, z * z + 0.1j), (torch.tensor(0), z))[1]

    check(f, numbers(5, 6) / 2)


@slow
def test_complex128_falls_back():
    with pytest.warns(ttc.FallbackWarning, match="complex128"):
        check(lambda z: z * z, numbers(3).cdouble(), tolerance=1e-15, fallback="warn")


TRANSFORMS = {
    "real": lambda z, x: (fft.rfft(x), fft.irfft(z)),
    "complex": lambda z, x: (fft.fft(z), fft.ifft(z, dim=0, norm="ortho"), fft.fft(x, n=50)),
    "odd": lambda z, x: (fft.irfft(z, 21, norm="forward"), fft.hfft(z), fft.ihfft(x, 9)),
    "images": lambda z, x: (fft.rfft2(x), fft.irfft2(z), fft.fftshift(fft.fftn(z))),
    "one point": lambda z, x: (fft.fft(z, 1), fft.rfft(x, 1), fft.irfft(z, 1)),
    "long": lambda z, x: (fft.fft(z, 600), fft.rfft(x, 2048), fft.irfft(z, 1030), fft.irfft(z, 1035)),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name != "real")) for name in TRANSFORMS])
def test_transforms_keep_the_digits_of_float32(name):
    check(TRANSFORMS[name], numbers(2, 3, 17), torch.randn(2, 3, 40))


@slow
def test_a_long_transform_of_a_full_signal():
    check(lambda x: fft.irfft(fft.rfft(x) * 1j), torch.randn(2, 1280))


@slow
def test_a_large_prime_length_falls_back():
    with pytest.warns(ttc.FallbackWarning, match="prime factor"):
        check(fft.fft, numbers(1031), fallback="warn")


WINDOW = torch.hann_window(48) + 0.1
SHORT_TIME = [
    {"hop_length": 20, "window": WINDOW},
    {"hop_length": 16, "win_length": 31, "window": WINDOW[:31], "normalized": True},
    {"center": False, "onesided": False},
    {"hop_length": 48, "window": WINDOW, "center": False},
]


@slow
@pytest.mark.filterwarnings("ignore:A window was not provided", "ignore:The length of signal is shorter")
@pytest.mark.parametrize("settings", SHORT_TIME)
def test_stft_and_its_inverse(settings):
    def f(x):
        spectrum = torch.stft(x, 48, return_complex=True, **settings)
        return (
            spectrum,
            torch.istft(spectrum * 1j, 48, **settings),
            torch.istft(spectrum[0], 48, length=200, **settings),
        )

    x = torch.randn(2, 210)
    check(f, x)
    assert_close(pairs(program(f, x)(x)), pairs(f(x)), FLOAT32)


@slow
@pytest.mark.parametrize(
    ("length", "size", "hop"), [(200, 48, 20), (96, 16, 8), (30, 47, 40), (99, 8, 30), (70, 64, 1)]
)
def test_centred_frames(length, size, hop):
    check(lambda x: torch.stft(x, size, hop, window=torch.ones(size), return_complex=True), torch.randn(length))


@slow
def test_a_signal_of_whole_hops_is_never_one_row():
    run = program(lambda x: torch.stft(x, 48, 20, window=WINDOW, return_complex=True).abs(), torch.randn(1, 4000))
    assert not re.search(r"!tt\.tensor<(1x)*4\d{3}x[a-z]", run.ir("tt"))


@slow
def test_a_product_with_zero_keeps_a_nan():
    check(lambda z: ((z * 0).isnan(), (0 / z).isnan()), torch.tensor([0, complex("nan+1j"), 1j]))


@slow
def test_istft_refuses_windows_that_leave_gaps():
    with pytest.raises(RuntimeError, match="overlap"):
        compiled(lambda z: torch.istft(z, 16, 16, window=torch.hann_window(16)))(numbers(9, 5))


@slow
@pytest.mark.parametrize("precision", ["keep", "bfloat16"])
def test_the_logarithm_of_bins_far_below_a_tone(precision):
    def f(wave):
        power = torch.stft(wave, 400, 160, window=torch.hann_window(400), return_complex=True).abs() ** 2
        return power[:, 2:-2].clamp(min=1e-10).log10()

    wave = (torch.arange(1600) * 0.3).sin() + torch.randn(1600) * 1e-3
    assert (program(f, wave, precision=precision)(wave) - f(wave)).abs().max() < 0.05


GRADIENTS = {
    "arithmetic": lambda z, x: (z * x + z.conj() / (z + 5)).exp().abs() + z.angle(),
    "spectral filter": lambda z, x: fft.irfft(fft.rfft(x) * z[:, :7]) + fft.ifft2(z).real,
    "spectrogram": lambda z, x: (
        torch.stft(x, 8, 3, window=torch.hann_window(8), return_complex=True).abs() * z[0, 0].real
    ),
    "rotary": lambda z, x: torch.view_as_real(torch.view_as_complex(x.view(5, 6, 2)) * z[:, :6]),
    "complex result": lambda z, x: z * torch.polar(x, x),
}


@slow
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name):
    given = numbers(5, 12).requires_grad_(), torch.randn(5, 12, requires_grad=True)
    function = GRADIENTS[name]
    got, want = (torch.autograd.grad(pairs(f(*given)).sin().sum(), given) for f in (compiled(function), function))
    assert_close(pairs(got), pairs(want), 10 * FLOAT32)
