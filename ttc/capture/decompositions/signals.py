"""Short-time Fourier transforms. Frames are cut and overlapped by whole hops, where PyTorch's rules index each sample.

patches.py applies `stft` and `istft` before autograd, which would otherwise split them first.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from ttc.capture.decompositions.views import frames_of_blocks, in_blocks
from ttc.capture.private import assert_async

_MOST_HOPS = 32  # In one frame. Each takes a slice.


def _reflected(x: Tensor, margin: int) -> Tensor:
    return F.pad(x[..., None, :], (margin, margin), "reflect").squeeze(-2) if margin else x


def _reflected_blocks(x: Tensor, margin: int, count: int, hop: int) -> Tensor:
    """Like `in_blocks`, with a reflection at each end. Zeros in front of that make the signal itself start a row."""
    whole, edge, skipped = x.shape[-1] // hop, margin // hop + 1, -margin % hop
    before = (skipped + margin) // hop
    if whole < edge or count <= before + whole:
        return in_blocks(F.pad(_reflected(x, margin), (skipped, 0)), count, hop)
    body, rest = in_blocks(x, whole, hop), x[..., whole * hop :]
    first, last = body[..., :edge, :].flatten(-2), torch.cat([body[..., -edge:, :].flatten(-2), rest], -1)
    front = F.pad(first[..., 1 : margin + 1].flip(-1), (skipped, 0))
    back = torch.cat([rest, last[..., -margin - 1 : -1].flip(-1)], -1)
    return torch.cat([in_blocks(front, before, hop), body, in_blocks(back, count - before - whole, hop)], -2)


def _frames(x: Tensor, size: int, hop: int, margin: int) -> Tensor:
    """`x.unfold(-1, size, hop)`, after `margin` samples have been reflected at each end."""
    count, start = 1 + (x.shape[-1] + 2 * margin - size) // hop, -margin % hop
    hops = -(-(start + size) // hop)
    if hops > _MOST_HOPS:
        return _reflected(x, margin).unfold(-1, size, hop)
    rows = count + hops - 1
    blocks = _reflected_blocks(x, margin, rows, hop) if margin else in_blocks(x, rows, hop)
    return frames_of_blocks(blocks, count, size, start)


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
    *,
    reflects: bool = False,
) -> Tensor:
    """`aten.stft`. If it `reflects`, it also centres the frames as `torch.stft` does by default."""
    length = win_length or size
    if align_to_window:
        x = F.pad(x, ((size - length) // 2,) * 2)
    frames = _frames(x, size, hop_length or size // 4, size // 2 if reflects else 0)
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
    if window is None:
        window = torch.ones(win_length or size, dtype=spectrum.dtype.to_real())
    window = _centred(window, size)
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
