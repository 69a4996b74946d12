"""python -m tools.fit_times DATA: writes dialects/tt/timing/rates.json, and prints the errors on held-out rows."""

from __future__ import annotations

import argparse
import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from tools.fit_times import measurements
from tools.fit_times.measurements import Row
from ttc.dialects import tt
from ttc.dialects.tt.timing import rates

_GHZ = {"wormhole": 1.0, "blackhole": 1.35}
_LEAST_FUNCTION = 140  # A relu over the identity.
_ROUGH: dict[str, Any] = {  # Where Wormhole's fit starts.
    "products": rates.ProductRates(2000, 16, 3, 20, 10, 500, 60, 30, 5, 6),
    "streams": rates.StreamRates(1000, 2000, 5, 3, 50, 100, 200, 300, 1000, 100, 1000, 2000, 5),
    "windows": rates.WindowRates(4000, 50, 100, 300, 200),
}
_PART = {"convolution": "windows", "halo": "windows"}
_PULL = {"wormhole": 0.02, "blackhole": 0.5}  # Towards the start. Blackhole has too few rows to decide each rate.


def _functions(data: Path, chip: str) -> dict[str, float]:
    """Each function's time on one tile, less that of the plainest op with as many operands."""
    times, found = measurements.dashboard(data, chip, "small"), {}
    for kind in tt.ALL_OPS.values():
        if issubclass(kind, tt.ElementwiseOp) and kind.ttnn in times:
            plainest = "relu" if issubclass(kind, tt.UnaryOp) else "add"
            found[kind.ttnn] = max(round(times[kind.ttnn] - times[plainest]), _LEAST_FUNCTION)
    found["relu6"] = found["hardtanh"]
    return found | {"add": 0, "subtract": 0, "rsub": 0, "other": statistics.median_low(found.values())}


def _fit(chip: str, part: str, start: dict[str, float], rows: Sequence[Row]) -> None:
    """Set one part of a chip's rates, by least squares on the logarithms of the times and of the rates."""
    names = [name for name in start if name != "each_pass"]

    def errors(changes: Sequence[float]) -> list[float]:
        values = {name: start[name] * float(np.exp(change)) for name, change in zip(names, changes, strict=True)}
        fitted = type(_ROUGH[part])(**start | values)
        rates.RATES[chip] = replace(rates.RATES[chip], **{part: fitted})
        return [*(np.log(row.predict() / row.measured) for row in rows), *np.multiply(changes, _PULL[chip])]

    errors(least_squares(errors, np.zeros(len(names)), ftol=1e-4).x)


def _start(chip: str, part: str) -> dict[str, float]:
    """Blackhole's is Wormhole's fit, at its own clock."""
    known = _ROUGH[part] if chip == "wormhole" else getattr(rates.RATES["wormhole"], part)
    return {name: value / _GHZ[chip] for name, value in asdict(known).items()}


def _held_out(chip: str, part: str, rows: Sequence[Row]) -> Iterator[tuple[str, float]]:
    """Each row's error after a fit to four fifths of the sizes, without its own. It leaves the fit to all of them."""
    sizes = {size: number % 5 for number, size in enumerate(dict.fromkeys((row.kind, row.size) for row in rows))}
    for fold in range(5):
        _fit(chip, part, _start(chip, part), [row for row in rows if sizes[row.kind, row.size] != fold])
        yield from _errors([row for row in rows if sizes[row.kind, row.size] == fold])
    _fit(chip, part, _start(chip, part), rows)


def _errors(rows: Sequence[Row]) -> list[tuple[str, float]]:
    return [(row.kind, abs(row.predict() / row.measured - 1)) for row in rows]


def _fit_chip(data: Path, chip: str) -> Iterator[tuple[str, float]]:
    rates.RATES[chip] = replace(rates.RATES[chip], functions=_functions(data, chip))
    rows = [*measurements.profiled(data, chip), *measurements.plain_elementwise(data, chip)]
    products = measurements.tuned_products if chip == "wormhole" else measurements.decoding_products
    yield from _held_out(chip, "streams", [row for row in rows if row.kind not in _PART])
    yield from _errors(list(measurements.activations(data, chip)))
    yield from _held_out(chip, "products", list(products(data)))
    unfitted = measurements.default_products if chip == "wormhole" else measurements.banked_products
    yield from _errors(list(unfitted(data)))
    yield from _held_out(chip, "windows", [row for row in rows if row.kind in _PART])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of measurements")
    data = parser.parse_args().data
    print("| Chip | Kind | Rows | Median error | 90th percentile | Worst |\n|---|---|---|---|---|---|")
    for chip in _GHZ:
        by_kind = defaultdict(list)
        for kind, error in _fit_chip(data, chip):
            by_kind[kind].append(error)
        for kind, errors in sorted(by_kind.items()):
            shares = " | ".join(f"{error:.0%}" for error in np.quantile(errors, (0.5, 0.9, 1)))
            print(f"| {chip.title()} | {kind} | {len(errors)} | {shares} |")
    rounded = {
        chip: {part: {name: round(x, 2) for name, x in values.items()} for part, values in asdict(fitted).items()}
        for chip, fitted in rates.RATES.items()
    }
    rates.FILE.write_text(json.dumps(rounded, indent=1) + "\n")


if __name__ == "__main__":
    main()
