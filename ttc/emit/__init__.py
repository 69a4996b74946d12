"""Turns a legal module into the Python program that runs."""

from ttc.emit import windows  # noqa: F401 - it registers.
from ttc.emit.program import Source, emit
from ttc.emit.recipes import Recipe

__all__ = ["Recipe", "Source", "emit"]
