"""The options of `torch.compile(backend="ttc")` and `ttc.compile`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ttc.dialects.tt import TARGETS
from ttc.errors import OptionError
from ttc.passes.aten_to_tt import PRECISIONS
from ttc.passes.pipeline import OPT_LEVELS

_CHOICES: dict[str, tuple[Any, ...]] = {
    "target": (*TARGETS, None),
    "precision": PRECISIONS,
    "fallback": ("warn", "error"),
    "opt_level": OPT_LEVELS,
    "trace": (False, True),
    "chips": (1,),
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

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        names = [option.name for option in fields(cls)]
        for name, value in given.items():
            if name not in names:
                raise OptionError(f"ttc has no option {name!r}; its options are {', '.join(names)}")
            choices = _CHOICES.get(name, ())
            if choices and not any(type(value) is type(choice) and value == choice for choice in choices):
                valid = ", ".join(repr(choice) for choice in choices if choice is not None)
                raise OptionError(f"ttc does not support {name}={value!r}; the valid values are {valid}")
        return cls(**given)
