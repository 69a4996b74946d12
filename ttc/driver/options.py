"""The options of `torch.compile(backend="ttc")` and `ttc.compile`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ttc.dialects.tt import TARGETS
from ttc.errors import OptionError
from ttc.passes.aten_to_tt import PRECISIONS
from ttc.passes.pipeline import OPT_LEVELS, AtenToTtnn

CHOICES: dict[str, tuple[Any, ...]] = {
    "target": (*TARGETS, None),
    "precision": PRECISIONS,
    "fallback": ("warn", "error"),
    "opt_level": OPT_LEVELS,
    "fast_math": (False, True),
    "trace": (False, True),
    "check_stages": (False, True),
}


@dataclass(frozen=True)
class Options:
    device: Any = "auto"
    target: str | None = None
    precision: str = "keep"
    fallback: str = "warn"
    opt_level: int = 2
    trace: bool = False
    chips: int = 1
    dram: int | None = None
    keep_on_host: tuple[str, ...] = ()
    dump_ir: str | os.PathLike[str] | None = None
    check_stages: bool = False
    fast_math: bool = False

    @property
    def pipeline(self) -> AtenToTtnn:
        return AtenToTtnn(None, self.precision, self.opt_level, self.trace, self.check_stages, self.fast_math)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        names = [option.name for option in fields(cls)]
        for name, value in given.items():
            if name not in names:
                raise OptionError(f"ttc has no option {name!r}; its options are {', '.join(names)}")
            choices = CHOICES.get(name, ())
            if choices and not any(type(value) is type(choice) and value == choice for choice in choices):
                valid = ", ".join(repr(choice) for choice in choices if choice is not None)
                raise OptionError(f"ttc does not support {name}={value!r}; the valid values are {valid}")
        counts = {"chips": given.get("chips", 1)}
        if given.get("dram") is not None:
            counts["dram"] = given["dram"]
        for name, count in counts.items():
            if type(count) is not int or count <= 0:
                raise OptionError(f"{name} must be a whole number above zero, not {count!r}")
        if not isinstance(folder := given.get("dump_ir"), str | os.PathLike | None):
            raise OptionError(f"dump_ir must be the path of a folder, not {folder!r}")
        kept = given.get("keep_on_host", ())
        kept = [kept] if isinstance(kept, str) else kept
        if not isinstance(kept, list | tuple) or not all(isinstance(name, str) and name for name in kept):
            examples = "['aten.gelu', 'encoder.layer.3', 'model.py:12']"
            raise OptionError(f"keep_on_host must list ops, modules or lines, such as {examples}, not {kept!r}")
        return cls(**{**given, "keep_on_host": tuple(kept)})
