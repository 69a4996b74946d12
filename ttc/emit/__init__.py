"""Turns a legal module into the Python program that runs."""

from ttc.emit import (  # noqa: F401 - importing them registers their ops with `calls.call`.
    gradients,
    host,
    in_place,
    movement,
    program_configs,
    transfers,
    windows,
)
from ttc.emit.recipes import Recipe
from ttc.emit.source import Source, emit

__all__ = ["Recipe", "Source", "emit"]
