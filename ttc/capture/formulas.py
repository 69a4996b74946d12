"""`ttc.decomposes`: the user's formulas in PyTorch, which take the place of ops while a model is captured.

patches.py and the table of decompositions call `Formula.apply` wherever the tracer can meet an op.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    has_free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)

from ttc.capture.origins import Place, calling_line, traced_line, users_line
from ttc.capture.private import (
    FunctionalTensorMode,
    OpOverload,
    TracingContext,
    compile_lock,
    disable_current_modes,
    dispatch_functionalize,
    dispatcher_has_op,
    has_fake_kernel,
    pytree,
    schema_of,
    storage_id,
    tree_leaves,
    tree_map_only,
)
from ttc.capture.registry import compile_again, overloads_of
from ttc.capture.schemas import default_of
from ttc.capture.storage import WriteRecorder, dry_run, tensors_in, with_strides, written_arguments
from ttc.errors import TtcError

Function = TypeVar("Function", bound=Callable[..., Any])

_FORMULAS: dict[OpOverload, Formula] = {}


def _describe(result: Any) -> str:
    if isinstance(result, torch.Tensor):
        return f"a {result.dtype} tensor of shape {list(result.shape)}"
    if isinstance(result, tuple | list):
        return f"({', '.join(map(_describe, result))})"
    return "None" if result is None else f"a {type(result).__name__}"


def _agree(found: Any, expected: Any) -> bool:
    """Whether two results have the same nesting, dtypes and shapes. A size that depends on the data may be any."""
    if isinstance(expected, tuple | list):
        return isinstance(found, tuple | list) and len(found) == len(expected) and all(map(_agree, found, expected))
    if not isinstance(expected, torch.Tensor):
        return not isinstance(found, torch.Tensor | tuple | list) and (found is None) == (expected is None)
    if not isinstance(found, torch.Tensor) or (found.dtype, found.dim()) != (expected.dtype, expected.dim()):
        return False
    sizes = zip(found.shape, expected.shape, strict=True)
    return all(has_free_unbacked_symbols((a, b)) or a == b for a, b in sizes)


def _fake_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)


class _Mismatch(Exception):
    """A formula does something other than its op. The message completes "the formula ..."."""


def _problem(error: Exception) -> str:
    """Complete the sentence "the formula ..." for an error that came out of it."""
    if isinstance(error, _Mismatch):
        return str(error)
    if isinstance(error, GuardOnDataDependentSymNode):
        return "branches on a tensor's values, which takes torch.where or torch.cond"
    if "convert all Tensors to FakeTensors" in str(error):
        return "reads a tensor that it neither gets as an argument nor makes itself"
    first_line = str(error).strip().partition("\n")[0]
    return f"raised {type(error).__name__}: {first_line.rstrip('.')}"


class Formula:
    """A user's function that computes one op."""

    def __init__(self, op: OpOverload, function: Callable[..., Any], place: Place) -> None:
        self.op, self._function, self._place = op, function, place
        self._is_running = False
        self._is_finding_shapes = False

    def _accepts(self, *args: Any, **kwargs: Any) -> bool:
        try:
            inspect.signature(self._function).bind_partial(*args, **kwargs)
        except (TypeError, ValueError):
            return False
        return True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function, adding each default of the op's that it accepts. The dispatcher leaves defaults out."""
        for position, parameter in enumerate(schema_of(self.op).arguments):
            if position < len(args) or parameter.name in kwargs or not parameter.has_default_value():
                continue
            default = default_of(parameter)
            if not parameter.kwarg_only and position == len(args) and self._accepts(*args, default):
                args = *args, default
            elif self._accepts(*args, **{parameter.name: default}):
                kwargs[parameter.name] = default
        return self._function(*args, **kwargs)

    def _fail(self, error: Exception) -> NoReturn:
        raised_at = users_line(traceback.extract_tb(error.__traceback__))
        file, line = raised_at or self._place
        model_file, model_line = traced_line() or calling_line()
        raise TtcError(
            f"{str(self.op).removesuffix('.default')} at {model_file}:{model_line}: its formula at {file}:{line} "
            f"{_problem(error)}. Mend the formula, or have it return NotImplemented for these arguments"
        ) from error

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Inside its own formula, an op is the op itself. Whatever goes wrong there is reported as the formula's."""
        self._is_running = True
        try:
            yield
        except TtcError:
            raise
        except Exception as error:
            self._fail(error)
        finally:
            self._is_running = False

    def _compare(self, args: Sequence[Any], kwargs: Mapping[str, Any], *, views_matter: bool) -> Any:
        """Run the formula and the op on fake tensors, and give the strides that each result has to be copied to.

        None stands for a result that is right as it is. The whole is `NotImplemented` if the formula declines.
        """
        with disable_current_modes(), dry_run(TracingContext.get().fake_mode):
            args, kwargs = tree_map_only(torch.Tensor, _fake_like, (args, kwargs))
            with WriteRecorder() as writes:
                found = self(*args, **kwargs)
            if found is NotImplemented:
                return NotImplemented
            expected = self.op(*args, **kwargs)
        if not _agree(found, expected):
            raise _Mismatch(f"gives {_describe(found)}, but the op gives {_describe(expected)}")
        given = set(map(storage_id, tensors_in((args, kwargs))))
        if (writes.storages & given) - set(map(storage_id, written_arguments(self.op, args, kwargs))):
            raise _Mismatch("changes an argument in place that the op leaves as it is")

        may_alias = any(result.alias_info for result in schema_of(self.op).returns)
        strides: list[tuple[int, ...] | None] = []
        for got, want in zip(tree_leaves(found), tree_leaves(expected), strict=True):
            if not isinstance(want, torch.Tensor):
                strides.append(None)
            elif may_alias and storage_id(want) in given:
                if views_matter and storage_id(got) != storage_id(want):
                    raise _Mismatch("gives a new tensor, but the op gives its argument or a view of it")
                strides.append(None)
            elif has_free_unbacked_symbols(want):
                strides.append(got.stride() if storage_id(got) in given else None)
            else:
                fits = storage_id(got) not in given and statically_known_true(sym_eq(got.stride(), want.stride()))
                strides.append(None if fits else want.stride())
                given.add(storage_id(got))  # Two results must not be one tensor either.
        return strides

    def _trace(self, strides: Sequence[Sequence[int] | None], /, *args: Any, **kwargs: Any) -> Any:
        """The rest of the graph was traced with the op's results, so its views rely on their strides."""
        results, structure = pytree.tree_flatten(self(*args, **kwargs))
        for index, stride in enumerate(strides):
            if stride is not None:
                results[index] = with_strides(results[index], stride)
        return pytree.tree_unflatten(results, structure)

    def apply(self, args: Sequence[Any], kwargs: Mapping[str, Any], *, functionalize: bool = False) -> Any:
        """Trace the formula in the op's place, or give `NotImplemented`.

        A caller that comes after AOTAutograd's functionalisation asks for the formula to be functionalised by itself.
        """
        if self._is_running:
            return NotImplemented
        with self._running():
            strides = self._compare(args, kwargs, views_matter=not functionalize)
            if strides is NotImplemented:
                return NotImplemented
            trace: Callable[..., Any] = partial(self._trace, strides)
            if functionalize:
                trace = dispatch_functionalize(trace, FunctionalTensorMode())
            return trace(*args, **kwargs)

    def fake_results(self, /, *args: Any, **kwargs: Any) -> Any:
        """Stand in for the fake kernel of a custom op that has none, which gives the tracers its results' shapes."""
        file, line = self._place
        subject = f"the formula of {str(self.op).removesuffix('.default')} at {file}:{line}"
        needs_fake_kernel = "so the op needs a torch.library.register_fake for its shapes"
        if self._is_finding_shapes:
            raise TtcError(f"{subject} calls the op itself, {needs_fake_kernel}")
        self._is_finding_shapes = True
        try:
            results = self(*args, **kwargs)
        except TtcError:
            raise
        except Exception as error:
            raise TtcError(f"{subject} {_problem(error)}") from error
        finally:
            self._is_finding_shapes = False
        if results is NotImplemented:
            raise TtcError(f"{subject} declines, {needs_fake_kernel}")
        return tree_map_only(torch.Tensor, lambda x: x.new_empty(x.shape), results)


def formulas() -> dict[OpOverload, Formula]:
    """The registered formulas, except those of ops whose library has since been destroyed."""
    return {op: formula for op, formula in _FORMULAS.items() if dispatcher_has_op(op.name())}


def _shapes_by_formula(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """The fake kernel that `decomposes` registers. It stays for good, so it looks up the op's latest formula."""
    return _FORMULAS[op].fake_results(*args, **kwargs)


def decomposes(op: object) -> Callable[[Function], Function]:
    """Have ttc compile the decorated function in the place of `op`. Eager PyTorch still runs the op.

    The function gets the op's arguments. It returns the op's results, or `NotImplemented` to leave the op as it is.
    An op with a derivative of its own keeps it; for any other, autograd differentiates the function.
    """
    overloads = overloads_of(op)

    def register(function: Function) -> Function:
        if not callable(function):
            raise TtcError(f"ttc.decomposes decorates a function, not a {type(function).__name__}")
        with compile_lock:
            for overload in overloads:
                _FORMULAS[overload] = Formula(overload, function, calling_line())
                is_custom = overload.namespace not in ("aten", "prims")
                if is_custom and schema_of(overload).returns and not has_fake_kernel(overload):
                    torch.library.register_fake(overload, partial(_shapes_by_formula, overload))
            compile_again()
        return function

    return register
