"""Turns a legal module into the Python program that runs."""

from ttc.emit.program import Source, emit

__all__ = ["Source", "emit"]
