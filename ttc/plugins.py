"""What other packages can add to ttc: ttnn calls, lowerings and passes. docs/plugins.md is the manual."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from xdsl.passes import ModulePass

from ttc.capture.private import OpOverload, compile_lock, schema_of
from ttc.capture.registry import compile_again, overloads_of
from ttc.capture.schemas import default_of, torch_constant, verify_by_fake_kernel
from ttc.capture.storage import named_arguments
from ttc.dialects import tt
from ttc.dialects.call import Parameter
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.dialects.text import describe
from ttc.dialects.tt import DType, Layout, Role, operand
from ttc.errors import TtcError
from ttc.installed import note_addition
from ttc.passes.aten_to_tt.lowering import PLUGIN_LOWERINGS, Lowering
from ttc.passes.aten_to_tt.transfers import Unsupported
from ttc.passes.pipeline import PLUGIN_PASSES
from ttc.semantics.formulas import model_by_formula

__all__ = [
    "DType",
    "Layout",
    "Parameter",
    "Role",
    "TtnnOp",
    "Unsupported",
    "add_pass",
    "dtype_of",
    "lowers",
    "op_named",
    "operand",
    "shape_of",
]

Function = TypeVar("Function", bound=Callable[..., Any])

_OWN_DIALECTS = ("aten", "tt", "builtin", "func")


class TtnnOp(tt.TtOp):
    """The base of an op that stands for one ttnn call.

    A subclass gives a `name` in a dialect of its own, the call's parameters, and a static method `semantics`, which
    computes the call on torch tensors for the devices that have no chip.
    """

    can_fail: ClassVar[bool] = True  # For some values. If not, it may run before a loop that has no step.

    def is_speculatable(self) -> bool:
        return not self.can_fail and super().is_speculatable()

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):  # A base class of the plug-in's own.
            super().__init_subclass__()
            return
        dialect, _, function = cls.name.partition(".")
        if not function or dialect in _OWN_DIALECTS:
            raise TtcError(f"a plug-in's op needs a name such as 'my_package.softsign', not '{cls.name}'")
        if not callable(semantics := getattr(cls, "semantics", None)):
            raise TtcError(f"{cls.name} needs a static method `semantics`, which computes it on torch tensors")
        with compile_lock:
            super().__init_subclass__()
            model_by_formula(cls.ttnn, semantics)
            note_addition(cls.name)


def op_named(name: str) -> type[tt.TtOp]:
    """The class of the op that has this name in the IR, such as `tt.add`."""
    if name not in tt.ALL_OPS:
        raise TtcError(f"there is no op {name!r}; docs/ops.md lists ttc's ttnn calls")
    return tt.ALL_OPS[name]


def _adapted(op: OpOverload, function: Callable[..., Any]) -> Callable[..., Any]:
    """A plug-in's lowering as conversion calls it. It gets all the op's arguments, in the order of the schema."""

    def lowering(b: Lowering, /, *args: Any, **kwargs: Any) -> Any:
        verify_by_fake_kernel(op, b.source)
        given = named_arguments(op, args, kwargs)  # A graph leaves out those that have their default.
        arguments = [given.get(x.name, default_of(x)) for x in schema_of(op).arguments]
        try:
            return function(b, *map_leaves(torch_constant, arguments))
        except (Unsupported, TtcError):
            raise
        except Exception as error:
            culprit = f"its lowering {getattr(function, '__qualname__', function)}"
            raise TtcError(f"{describe(b.source)}: {culprit} raised {error!r}. Mend the plug-in") from error

    return lowering


def lowers(op: object) -> Callable[[Function], Function]:
    """Have the decorated function build the ttnn calls for a PyTorch op, ahead of any lowering of ttc's own.

    It gets a builder and the op's arguments. It returns the op's results, or raises `Unsupported`.
    """
    overloads = overloads_of(op)
    for overload in overloads:
        if schema_of(overload).is_mutable or not schema_of(overload).returns:
            raise TtcError(f"{overload} must give its results and write to no argument; use ttc.decomposes for it")

    def register(function: Function) -> Function:
        with compile_lock:
            for overload in overloads:
                PLUGIN_LOWERINGS[str(overload)] = _adapted(overload, function)
                note_addition(f"a lowering of {overload}")
            compile_again()
        return function

    return register


def add_pass(stage: str, added: ModulePass) -> None:
    """Run an xDSL pass at the end of a stage of the pipeline. The stage's contract is checked after it."""
    if stage not in PLUGIN_PASSES:
        raise TtcError(f"the pipeline has no stage {stage!r}; its stages are {', '.join(PLUGIN_PASSES)}")
    if not isinstance(added, ModulePass):
        raise TtcError(f"add_pass needs an instance of xdsl.passes.ModulePass, not {added!r}")
    with compile_lock:
        PLUGIN_PASSES[stage].append(added)
        note_addition(f"{added.name} {vars(added)} in {stage}")
        compile_again()
