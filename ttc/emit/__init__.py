"""Turns a legal module into the Python program that runs."""

from ttc.emit import gradients, programs, windows  # noqa: F401 - importing them registers their ops with `calls.call`.
from ttc.emit.recipes import Recipe
from ttc.emit.source import Source, emit

__all__ = ["Recipe", "Source", "emit"]
