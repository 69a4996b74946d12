"""The option `keep_on_host`: ops, modules and source lines that the user wants PyTorch to run."""

from __future__ import annotations

from collections.abc import Sequence
from os.path import basename

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ttc.dialects import aten
from ttc.dialects.origin import Origin
from ttc.errors import OptionError
from ttc.passes.analysis.constants import ops_of_weights

CHOSEN = "keep_on_host names it"  # The fallback's reason.


def _matches(name: str, origin: Origin) -> bool:
    """`OP@MODULE` needs both to match."""

    def matches(part: str) -> bool:
        within = (f"{path}.".startswith(f"{part}.") for path in (origin.op, origin.module))
        return any(within) or basename(part) == f"{basename(origin.file)}:{origin.line}"

    return matches(name) or all(map(matches, name.split("@")))


def keep_on_host(module: ModuleOp, names: Sequence[str]) -> None:
    """Mark them as fallbacks, except what depends on weights alone: PyTorch runs that anyway, and only once."""
    constants = ops_of_weights(module) if names else ()
    for op in module.walk():
        if isinstance(op, aten.AtenOp) and op not in constants and any(_matches(x, Origin.of(op)) for x in names):
            op.attributes[aten.FALLBACK] = StringAttr(CHOSEN)


def require_matches(module: ModuleOp, names: Sequence[str]) -> None:
    """For a module that is the whole model."""
    for name in names:
        if not any(_matches(name, Origin.of(op)) for op in module.walk() if isinstance(op, aten.AtenOp)):
            advice = "Write it as the report does: 'aten.gelu', 'encoder.layer.3' or 'model.py:12'"
            raise OptionError(f"keep_on_host: the model has no op, module or line {name!r}. {advice}")
