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


def _matches_part(part: str, origin: Origin) -> bool:
    """Whether `part` is the op or the module, a dotted prefix of either, or `FILE:LINE`."""
    is_prefix = any(f"{path}.".startswith(f"{part}.") for path in (origin.op, origin.module))
    return is_prefix or basename(part) == f"{basename(origin.file)}:{origin.line}"


def _matches(name: str, origin: Origin) -> bool:
    """Whether an entry of the option names this op. In `OP@MODULE`, both parts must match."""
    return _matches_part(name, origin) or all(_matches_part(part, origin) for part in name.split("@"))


def keep_on_host(module: ModuleOp, names: Sequence[str]) -> None:
    """Mark the named ops as fallbacks, except those that depend on weights alone: PyTorch runs these once anyway."""
    constants = ops_of_weights(module) if names else ()
    for op in module.walk():
        if isinstance(op, aten.AtenOp) and op not in constants and any(_matches(x, Origin.of(op)) for x in names):
            op.attributes[aten.FALLBACK] = StringAttr(CHOSEN)


def require_matches(modules: Sequence[ModuleOp], names: Sequence[str]) -> None:
    """Raise an error for a name that matches no op. `modules` must be the whole model, in each of its shapes."""
    ops = [op for module in modules if names for op in module.walk() if isinstance(op, aten.AtenOp)]
    for name in names:
        if not any(_matches(name, Origin.of(op)) for op in ops):
            advice = "Write it as the report does: 'aten.gelu', 'encoder.layer.3' or 'model.py:12'"
            raise OptionError(f"keep_on_host: the model has no op, module or line {name!r}. {advice}")
