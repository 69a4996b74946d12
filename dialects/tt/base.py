"""The base of the tt ops that call ttnn: a declaration, and an answer to each question that the passes ask."""

from __future__ import annotations

from typing import ClassVar

from xdsl.pattern_rewriter import RewritePattern

from ttc.dialects.tt.interfaces.kernel import KernelInterface
from ttc.dialects.tt.interfaces.layout import LayoutInterface
from ttc.dialects.tt.interfaces.memory import MemoryInterface
from ttc.dialects.tt.interfaces.mesh import MeshInterface
from ttc.dialects.tt.interfaces.time import TimeInterface

ALL_OPS: dict[str, type[TtOp]] = {}  # By name. Those of plug-ins are among them.


class TtOp(LayoutInterface, MemoryInterface, MeshInterface, KernelInterface, TimeInterface):
    """Each interface has a safe default, so a new op needs only its name, its parameters and its result's shape."""

    own_patterns: ClassVar[tuple[RewritePattern, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            ALL_OPS[cls.name] = cls

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        """The patterns that canonicalization.py gives this class and its bases."""
        return tuple(pattern for base in cls.__mro__ for pattern in vars(base).get("own_patterns", ()))
