"""The compile cache: what the passes and the emitter made of a module, kept on disk for other processes.

An entry is one file that is renamed into place, so it needs no lock. Whatever goes wrong with one is only a miss.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from ttc import installed
from ttc.dialects.forms import Step
from ttc.dialects.origin import Origin
from ttc.driver.report import Fallback, Remark, Report, SlowOp
from ttc.emit import Recipe, Source
from ttc.errors import OptionError
from ttc.runtime.home import home

log = logging.getLogger("ttc")

_DEFAULT_MEGABYTES = 256
_SUFFIX = ".ttc-entry"


@dataclass(frozen=True)
class Compiled:
    aten: str  # With what the trials taught.
    tt: str
    source: Source
    report: Report
    input_types: list[str | None]  # Of the arguments of @forward that are ttnn tensors.
    result_types: list[str]
    overwritten: Sequence[int] = ()  # The positions of the arguments that it writes into,
    private: Sequence[int] = ()  # of the results that have their buffer to themselves,
    shared: Sequence[int] = ()  # and of the arguments whose buffer another result may have.
    result_steps: Sequence[tuple[Step, ...]] = ()

    @classmethod
    def from_json(cls, text: bytes) -> Compiled:
        fields = json.loads(text)
        source, report = fields["source"], fields["report"]
        origins = {int(line): Origin(**origin) for line, origin in source["origins"].items()}
        recipes = (Recipe(x["steps"], tuple(x["weights"]), tuple(x["lines"]), x["result"]) for x in source["recipes"])
        report |= {name: tuple(Remark(**x) for x in report[name]) for name in ("roundings", "splits")}
        report["fallbacks"] = tuple(Fallback(**x) for x in report["fallbacks"])
        report["slowest"] = tuple(SlowOp(**x) for x in report["slowest"])
        fields["result_steps"] = [tuple((tuple(a), tuple(b)) for a, b in x) for x in fields["result_steps"]]
        return cls(**fields | {"source": Source(source["text"], origins, tuple(recipes)), "report": Report(**report)})


def _software() -> str:
    """The versions of Python and of the libraries, and a hash of ttc's own source."""
    parts = [repr(sys.version_info[:2]), installed.digest_of([Path(__file__).parents[1]])]
    for name in ("torch", "ttnn", "xdsl"):
        with suppress(metadata.PackageNotFoundError):
            parts.append(f"{name} {metadata.version(name)}")
    return " ".join(parts)


_SOFTWARE = _software()  # Now, while the files are those that were imported.


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii((_SOFTWARE, installed.additions(), parts)).encode()).hexdigest()


def _limit() -> float:
    text = os.environ.get("TTC_CACHE_MB") or _DEFAULT_MEGABYTES
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e6
    raise OptionError(f"TTC_CACHE_MB must be a number of megabytes, or 0 for no cache, not {text!r}")


def _seal(entry: Path, body: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + body).digest() + body


def _read(entry: Path) -> Compiled | None:
    with suppress(OSError):
        if (data := entry.read_bytes()) == _seal(entry, data[32:]):
            with suppress(OSError):
                os.utime(entry)
            return Compiled.from_json(zlib.decompress(data[32:]))
    return None


def _write(entry: Path, compiled: Compiled, limit: float) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # What a killed process leaves has the suffix too, and is evicted like any entry.
    with tempfile.NamedTemporaryFile(dir=entry.parent, suffix=_SUFFIX, delete=False) as partial:
        partial.write(_seal(entry, zlib.compress(json.dumps(asdict(compiled)).encode(), 1)))
    os.replace(partial.name, entry)
    entries = []
    for path in entry.parent.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        if (limit := limit - status.st_size) < 0:
            path.unlink(missing_ok=True)


def cached(key: str, compile: Callable[[], Compiled]) -> Compiled:
    """The entry for `key`, which is made by `compile` if it is missing. Those that were used longest ago make room."""
    limit = _limit()
    if not limit or not installed.additions_are_installed():
        return compile()
    entry = Path(os.environ.get("TTC_CACHE_DIR") or home() / "programs", key + _SUFFIX).expanduser()
    compiled = _read(entry)
    log.info("ttc: compile cache %s for %s", "hit" if compiled else "miss", key[:12])
    if compiled is None:
        compiled = compile()
        try:
            _write(entry, compiled, limit)
        except OSError as error:
            log.info("ttc: cannot write to the compile cache: %s", error)
    return compiled
