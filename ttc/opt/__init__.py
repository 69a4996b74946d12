"""The command `ttc-opt`: xdsl-opt for ttc's dialects and passes, with one-line errors."""

from ttc.opt.tool import main

__all__ = ["main"]
