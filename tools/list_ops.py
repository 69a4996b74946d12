"""Writes docs/ops.md from the lowerings, the decompositions and the tt dialect's declarations: `make ops`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import torch

from ttc.capture.decompositions import decompositions
from ttc.capture.decompositions.table import overload
from ttc.dialects import aten, tt
from ttc.passes.aten_to_tt.lowering import LOWERINGS

PAGE = Path(__file__).parent.parent / "docs" / "ops.md"
CONFIRMED = Path(__file__).with_name("confirmed")

_TEXT = """# Supported ops

`make ops` writes this page. An op that is listed can still fall back for some arguments, and then says why.
PyTorch takes composite ops, such as `einsum` and `cross_entropy`, apart into these before ttc sees them.

## Lowered

{lowered}

## Decomposed

These run on the device where their parts do.

{decomposed}

## Core ATen ops that fall back

{missing}

## ttnn calls

A call is confirmed on a chip if a test that makes it has passed on [that chip's simulator](figures.md#the-simulator).

| Call | Dtypes | Layout | Confirmed on |
|---|---|---|---|
{calls}
"""

# PyTorch makes these once, whenever their arguments are constants.
_CONSTANTS = {"empty", "empty_strided"}


def _packets(overloads: Iterable[str]) -> set[str]:
    return {name.partition(".")[0] for name in overloads}


def _listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names, key=lambda name: name.strip("_"))), 120)


def _is_core(name: str) -> bool:
    op = overload(name) if hasattr(torch.ops.aten, name.partition(".")[0]) else None
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return op is not None and torch.Tag.core in op.tags and not op.has_kernel_for_dispatch_key(composite)


def _row(call: str, kinds: Iterable[type[tt.TtOp]], confirmed: dict[str, list[str]]) -> str:
    needs = [x for kind in kinds for x in kind.parameters.values() if isinstance(x, tt.Operand)]
    data = [x for x in needs if x.role == tt.Role.DATA][:1]
    dtypes, layout = (", ".join(data[0].dtypes), data[0].layout or "either") if data else ("", "")
    chips = ", ".join(chip.title() for chip, calls in confirmed.items() if call in calls)
    return f"| `{call}` | {dtypes} | {layout} | {chips or 'neither'} |"


def page() -> str:
    lowered = _packets(LOWERINGS)
    names = (str(op).removeprefix("aten.").removesuffix(".default") for op in decompositions())
    decomposed = _packets(name for name in (*names, "_embedding_bag") if name in aten.schemas()) - lowered
    kinds = sorted((kind for kind in tt.ALL_OPS.values() if kind.calls_ttnn), key=lambda x: x.ttnn)
    confirmed = {chip: (CONFIRMED / f"{chip}-calls.txt").read_text().split() for chip in ("wormhole", "blackhole")}
    return _TEXT.format(
        lowered=_listed(lowered),
        decomposed=_listed(decomposed),
        missing=_listed(_packets(filter(_is_core, aten.schemas())) - lowered - decomposed - _CONSTANTS),
        calls="\n".join(_row(call, group, confirmed) for call, group in groupby(kinds, lambda kind: kind.ttnn)),
    )


if __name__ == "__main__":
    PAGE.write_text(page())
