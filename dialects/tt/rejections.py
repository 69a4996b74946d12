"""The configs that ttnn has rejected, kept in a module's attribute `tt.rejected` so that the passes avoid them.

    tt.rejected = [#tt.rejection<"#4", "tt.conv2d", shard_layout="height", block_rows=0, shares_l1=true>]

An entry names the identity of an aten op, the kind of tt op made from it that failed, and the config that it had.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ttc.dialects.literal import format_literal, parse_literal
from ttc.dialects.origin import identity_of, source_location
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.target import target_of
from ttc.errors import TtcError

REJECTED = "tt.rejected"
# The first release's form: an op's source location, once for each of its configs that was rejected, in their order.
_REJECTED_BY_LOCATION = "tt.modest"
_TRIES = 2  # Each runs all the passes again. After this many, an op gets L1 to itself.


class Rejection(NamedTuple):
    identity: str | None
    kind: str
    config: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, op: TtOp, config: Config) -> Rejection:
        return cls(identity_of(op), op.name, (*config.settings.items(), ("shares_l1", config.shares_l1)))


@irdl_attr_definition
class RejectionAttr(Data[Rejection]):
    name = "tt.rejection"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Rejection:
        with parser.in_angle_brackets():
            identity = None if parser.parse_optional_keyword("none") else parser.parse_str_literal()
            parser.parse_punctuation(",")
            kind = parser.parse_str_literal()
            config = []
            while parser.parse_optional_punctuation(","):
                key = parser.parse_identifier()
                parser.parse_punctuation("=")
                config.append((key, parse_literal(parser)))
        return Rejection(identity, kind, tuple(config))

    def print_parameter(self, printer: Printer) -> None:
        identity, kind, config = self.data
        settings = (f"{key}={format_literal(value)}" for key, value in config)
        printer.print_string(f"<{', '.join([format_literal(identity), format_literal(kind), *settings])}>")


class Rejections:
    """Reads and extends a module's list of rejected configs."""

    def __init__(self, module: ModuleOp) -> None:
        self._module, self._target = module, target_of(module)
        listed = module.attributes.get(REJECTED, ArrayAttr(()))
        if not isinstance(listed, ArrayAttr) or not all(isinstance(entry, RejectionAttr) for entry in listed):
            raise TtcError(f"the module's attribute {REJECTED} must be a list of #{RejectionAttr.name}")
        self._rejected = dict.fromkeys(entry.data for entry in listed)
        old = module.attributes.get(_REJECTED_BY_LOCATION)
        self._by_location = Counter(old.data if isinstance(old, ArrayAttr) else ())

    def __bool__(self) -> bool:
        return bool(self._rejected or self._by_location)

    def kinds_for(self, op: Operation) -> set[str]:
        """The names of the ops that were rejected, of those made from the same aten op."""
        return {entry.kind for entry in self._rejected if entry.identity == identity_of(op)}

    def has_untried_config(self, op: TtOp) -> bool:
        """Whether the config that asks least of the device is still to be tried."""
        return Rejection.of(op, op.configs(self._target)[-1]) not in self._rejected

    def remaining(self, op: TtOp) -> list[Config]:
        """The op's configs that have not been rejected, best first."""
        configs = op.configs(self._target)
        if self._by_location and (count := self._by_location[source_location(op)]):
            # In the old form, the first rejection stands for all the configs that share L1.
            configs = [config for config in configs if not config.shares_l1][count - 1 :]
        if not self._rejected:
            return configs
        left = [config for config in configs if Rejection.of(op, config) not in self._rejected]
        return left if len(configs) - len(left) < _TRIES else [config for config in left if not config.shares_l1]

    def config_for(self, op: TtOp) -> Config:
        """The best config that remains and needs no plan, or the last resort if none does."""
        remaining = (config for config in self.remaining(op) if not config.needs_plan)
        return next(remaining, None) or op.configs(self._target)[-1]

    def config_of(self, op: TtOp) -> Config:
        """The config that the passes have given the op."""
        return next(filter(op.has, self.remaining(op)), None) or self.config_for(op)

    def add(self, op: TtOp, config: Config) -> None:
        self._rejected[Rejection.of(op, config)] = None
        self._module.attributes[REJECTED] = ArrayAttr(map(RejectionAttr, self._rejected))
