"""canonicalize: apply the patterns that each op offers through xDSL's `HasCanonicalizationPatternsTrait`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ttc.passes.rewrite.rules import Rules, canonicalization_patterns, rewrite


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Drop and merge reshapes, permutes and conversions, and fold them into uploads and downloads."""

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # xDSL's own pass has no cap on its rewrites, and reports an error with the whole module.
        rewrite(ctx, op, Rules(), patterns_of=canonicalization_patterns)
