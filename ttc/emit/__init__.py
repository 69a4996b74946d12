"""Turns a legal module into the Python program that runs."""

from ttc.emit import windows  # noqa: F401 - importing it registers its ops with `calls.call`.
from ttc.emit.recipes import Recipe
from ttc.emit.source import Source, emit

__all__ = ["Recipe", "Source", "emit"]
