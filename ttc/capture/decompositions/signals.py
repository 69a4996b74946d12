"""Short-time Fourier transforms. Frames are cut and overlapped by whole hops, where PyTorch's rules index each sample.

patches.py applies `stft` and `istft` before autograd, which would otherwise split them first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ttc.capture.decompositions.table import OWN, decomposes, overload
from ttc.capture.private import assert_async

_MOST_HOPS = 32  # In one frame. Each takes a slice.


def _frames(x: Tensor, size: int, hop: int) -> Tensor:
    """`x.unfold(-1, size, hop)`."""
    count, hops = 1 + (x.shape[-1] - size) // hop, -(-size // hop)
    if hops > _MOST_HOPS:
        return x.unfold(-1, size, hop)
    blocks = F.pad(x, (0, (count + hops - 1) * hop - x.shape[-1])).unflatten(-1, (-1, hop))
    return torch.cat([blocks[..., i : i + count, : size - i * hop] for i in range(hops)], -1)


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """The sum of frames that each start one hop after the last."""
    count, size = frames.shape[-2:]
    blocks = frames.split(hop, -1)
    first, *others = (F.pad(x, (0, hop - x.shape[-1], i, len(blocks) - 1 - i)) for i, x in enumerate(blocks))
    return sum(others, first).flatten(-2)[..., : size + (count - 1) * hop]


def _centred(window: Tensor, size: int) -> Tensor:
    before = (size - window.shape[0]) // 2
    return F.pad(window, (before, size - window.shape[0] - before))


def stft(
    x: Tensor,
    size: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    length = win_length or size
    if align_to_window:
        x = F.pad(x, ((size - length) // 2,) * 2)
    frames = _frames(x, size, hop_length or size // 4)
    if window is not None or length < size:
        frames = frames * _centred(x.new_ones(length) if window is None else window, size)
    is_half = not frames.is_complex() if onesided is None else onesided
    spectrum: Tensor = (torch.fft.rfft if is_half else torch.fft.fft)(frames, norm="ortho" if normalized else None).mT
    gives_complex = frames.is_complex() if return_complex is None else return_complex
    return spectrum if gives_complex else torch.view_as_real(spectrum)


def istft(
    spectrum: Tensor,
    size: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    hop, norm = hop_length or size // 4, "ortho" if normalized else None
    window = _centred(
        torch.ones(win_length or size, dtype=spectrum.dtype.to_real()) if window is None else window, size
    )
    if return_complex:
        frames = torch.fft.ifft(spectrum.mT, norm=norm)
    else:
        frames = torch.fft.irfft(spectrum.mT[..., : size // 2 + 1], size, norm=norm)
    start = size // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    signal = _overlapped(frames * window, hop)[..., kept]
    envelope = _overlapped(window.square().expand(frames.shape[-2], size), hop)[kept]
    assert_async((envelope.abs() >= 1e-11).all(), "istft needs windows that overlap to cover each sample")
    return F.pad(signal / envelope, (0, 0 if length is None else length - signal.shape[-1]))


@decomposes("reflection_pad1d")
def reflection_pad1d(x: Tensor, padding: Sequence[int]) -> Tensor:
    """Only the two ends are looked up."""
    before, after = padding
    size = x.shape[-1]
    left, right = x[..., 1 : max(before, 0) + 1], x[..., size - 1 - max(after, 0) : size - 1]
    whole = torch.cat([left.flip(-1), x, right.flip(-1)], -1)
    return F.pad(whole, (min(before, 0), min(after, 0))) if before < 0 or after < 0 else whole


@decomposes("angle")
def angle_of_real(x: Tensor) -> Any:
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


# The imaginary part of a conjugate is such a view.
OWN[overload("_neg_view")] = torch.neg
