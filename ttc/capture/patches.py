"""Every change that ttc makes to PyTorch, each with its reason.

All but those of Dynamo last only while a model is traced, which is under Dynamo's compile lock. A Python
kernel, in an op's `py_kernels`, overrides the C++ one for the tracers alone: eager PyTorch never runs it.
"""

from __future__ import annotations

import copy
import re
import traceback
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.hooks import RemovableHandle

from ttc.capture import loop_gradients, whole_ops
from ttc.capture.decompositions import decompositions, plugin_ops, signals
from ttc.capture.decompositions.images import grid_sampler
from ttc.capture.decompositions.scattering import embedding_bag
from ttc.capture.decompositions.table import overload
from ttc.capture.formulas import Formula, formulas
from ttc.capture.origins import is_users_file
from ttc.capture.private import (
    AUTOGRAD,
    AUTOGRAD_CPU,
    COMPOSITE,
    DispatchKey,
    FunctionalTensorMode,
    OpOverload,
    TracingContext,
    backend_settings,
    below_autograd,
    call_kernel,
    dispatcher_has_kernel,
    dynamo_builtins,
    dynamo_config,
    dynamo_higher_order_ops,
    export_trace,
    get_eval_frame_callback,
    has_derivative,
    override_composite_kernels,
    schema_of,
    set_lru_cache,
    skip_code,
    untraced,
    upsample_compute_output_size,
)
from ttc.capture.storage import named_arguments
from ttc.passes.aten_to_tt.resizing import INTERPOLATING, NEAREST

Kernel = Callable[..., Any]

# Dynamo.


def allow_updates_in_loops(ttc_while_loop: Callable[..., Any]) -> None:
    """Let the loops of `ttc.while_loop` update tensors and carry Python integers, while gradients are on.

    Dynamo refuses both for the sake of PyTorch's gradient, and these loops have ttc's. Dynamo traces them before it
    calls a backend, so this patch is never undone. It leaves every other loop alone.
    """
    trace_loop = dynamo_higher_order_ops._call_while_loop

    def trace_loop_with_updates(variable: Any, tracer: Any, *args: Any, **kwargs: Any) -> Any:
        caller = getattr(tracer, "parent", None)
        if caller is not None and caller.f_code is ttc_while_loop.__code__:
            variable = copy.copy(variable)
            variable.value = loop_gradients.while_loop
            variable.supports_input_mutation = True
        return trace_loop(variable, tracer, *args, **kwargs)

    # Dynamo's messages ask the op for its name.
    loop_gradients.while_loop.name = torch.ops.higher_order.while_loop.name  # type: ignore[attr-defined]
    dynamo_higher_order_ops._call_while_loop = trace_loop_with_updates  # type: ignore[assignment]


def try_oldest_graphs_first() -> None:
    """Have Dynamo try a function's graphs in the order in which it made them, and not the last used first.

    It traces for fixed sizes at first, and later for any. The later graph would take over the sizes of the earlier,
    and ttc would compile them again. In this order a call stays with the graph that first ran it, and the guards still
    decide which graphs may run it. The order is the whole process's, and this is never undone.
    """
    set_lru_cache(False)


def skip_when_traced(log: Callable[..., Any]) -> None:
    """Have Dynamo leave out the calls of a logging function, at which it would break the graph."""
    dynamo_config.ignore_logging_functions.add(log)


def replace_optimizer_function(name: str, backend: Kernel, step: Callable[[Mapping[str, Any], Any, Any], bool]) -> None:
    """Under `torch.compile` with this backend, offer each call of a function such as `torch.optim.adam.adam` to `step`.

    That gets the backend's settings and the call's arguments, and gives whether it has done the work. Dynamo cannot
    trace into the replacement, so it leaves the optimizer's loop over its groups to Python. This is never undone.
    """
    module = import_module(f"torch.optim.{name}")
    original = getattr(module, name)

    @untraced
    def offer(callback: object, args: Any, kwargs: Any) -> bool:
        settings = backend_settings(callback, backend)
        return settings is not None and step(settings, args, kwargs)

    def replacement(*args: Any, **kwargs: Any) -> None:
        if not offer(get_eval_frame_callback(), args, kwargs):
            original(*args, **kwargs)

    skip_code(replacement.__code__)  # torch 2.13 would count each call as a recompilation.
    setattr(module, name, torch.compiler.disable(replacement, recursive=False))


# torch.export.


def _record_users_frames() -> AbstractContextManager[object]:
    """On its own, torch.export records only the frames of functions named `forward`, so other ops have no line.

    https://github.com/pytorch/pytorch/issues/191967
    """

    def innermost_users_frame(_: object, frames: traceback.StackSummary) -> traceback.StackSummary:
        return traceback.StackSummary.from_list([frame for frame in frames if is_users_file(frame.filename)][-1:])

    return patch.object(torch.fx.proxy.TracerBase, "_filter_traceback_frames", innermost_users_frame)


def _keep_real_min_and_max() -> AbstractContextManager[object]:
    """torch.export replaces these builtins. Dynamo, which traces loops and branches for it, then takes max for min."""
    return patch.multiple(dynamo_builtins, create=True, min=min, max=max)


def _ignore_assigned_buffers() -> AbstractContextManager[object]:
    """torch.export sees only the root's, and writes to the wrong tensor if a buffer is None. state.py does the job."""
    return patch.object(export_trace, "register_buffer_assignment_hook", lambda *_: RemovableHandle(OrderedDict()))


def _print_no_partial_graph() -> AbstractContextManager[object]:
    """Export prints all that it has traced when it needs a value that depends on the data. ttc names the line."""
    return patch.object(export_trace, "print", lambda *_, **__: None, create=True)


@contextmanager
def export_patches() -> Iterator[None]:
    with _record_users_frames(), _keep_real_min_and_max(), _ignore_assigned_buffers(), _print_no_partial_graph():
        yield


# AOTAutograd.


@contextmanager
def _python_kernels(op: OpOverload, kernels: Mapping[DispatchKey, Kernel | None]) -> Iterator[None]:
    """Replace some of an op's Python kernels. None removes one."""

    def install(table: Mapping[DispatchKey, Kernel | None]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update({key: kernel for key, kernel in table.items() if kernel is not None})
        op._dispatch_cache.clear()

    saved = dict(op.py_kernels)
    install({**saved, **kernels})
    try:
        yield
    finally:
        install(saved)


def _resize_by_size_or_factors(op: OpOverload, x: torch.Tensor, size: Sequence[int] | None, *arguments: Any) -> Any:
    *settings, factors = arguments
    return op(x, upsample_compute_output_size(x.shape, size, factors), *settings, *(factors or ()))


@contextmanager
def _keep_resizing_whole() -> Iterator[None]:
    """PyTorch turns a resize into indexing before any table of decompositions sees it, but ttc has lowerings for it.

    https://github.com/pytorch/pytorch/issues/112744
    """
    lowered = list(map(overload, (*NEAREST, *INTERPOLATING)))
    extended = [op for op in (*plugin_ops(), *formulas()) if re.fullmatch(r"aten\._?upsample_\w+\.default", str(op))]
    with ExitStack() as stack:
        for op in lowered:
            stack.enter_context(_python_kernels(op, {AUTOGRAD: None, COMPOSITE: None}))
        for op in (*lowered, *extended):
            # `interpolate` calls the overload `vec`, whose Python kernel would bypass the op.
            if vec := getattr(op.overloadpacket, "vec", None):
                resize = partial(_resize_by_size_or_factors, op)
                stack.enter_context(_python_kernels(vec, {AUTOGRAD: resize, COMPOSITE: resize}))
        yield


def _embedding_bag(*args: Any) -> Any:
    """Decompose the op, unless it needs a sparse gradient or one scaled by frequency, which its parts would lack."""
    op = overload("_embedding_bag")
    given = named_arguments(op, args, {})
    if torch.is_grad_enabled() and (given.get("scale_grad_by_freq") or given.get("sparse")):
        return call_kernel(op, AUTOGRAD_CPU, *args)
    return embedding_bag(*args)


def _grid_sampler_2d(x: torch.Tensor, grid: torch.Tensor, *settings: Any) -> Any:
    """Decompose the op if it needs a gradient. If not, it may have a lowering."""
    if torch.is_grad_enabled() and (x.requires_grad or grid.requires_grad):
        return grid_sampler(x, grid, *settings)
    with below_autograd():
        return overload("grid_sampler_2d")(x, grid, *settings)


@contextmanager
def _decompose_before_autograd() -> Iterator[None]:
    """The gradients of these ops are fused CPU ops, so autograd is given their parts to differentiate."""
    ops = map(overload, ("mkldnn_rnn_layer", "grid_sampler_3d"))
    kernels = {op: decompositions()[op] for op in ops} | {overload("_embedding_bag"): _embedding_bag}
    kernels[overload("grid_sampler_2d")] = _grid_sampler_2d
    with ExitStack() as stack:
        for op, kernel in kernels.items():
            stack.enter_context(_python_kernels(op, {AUTOGRAD: kernel, COMPOSITE: None}))
        yield


@contextmanager
def _split_by_own_rules() -> Iterator[None]:
    """PyTorch splits these composite ops before any decomposition sees them, into a look-up of each sample."""
    with ExitStack() as stack:
        for name, kernel in (("stft", signals.stft), ("istft", signals.istft)):
            stack.enter_context(_python_kernels(overload(name), {AUTOGRAD: kernel, COMPOSITE: kernel}))
        yield


@contextmanager
def _keep_ops_whole() -> Iterator[None]:
    """Autograd splits a composite op before any backend sees it, even one that ttc or a plug-in has a lowering for.

    https://github.com/pytorch/pytorch/issues/112744
    """
    composite = list(map(overload, whole_ops.KEPT_WHOLE))
    with ExitStack() as stack:
        for op in plugin_ops():
            if op in composite or not whole_ops.can_stay_whole(op):
                continue
            if dispatcher_has_kernel(op.name(), COMPOSITE):
                composite.append(op)
            elif op is not overload("native_batch_norm"):  # Its Python kernel declares the updates of its statistics.
                stack.enter_context(_python_kernels(op, {AUTOGRAD: None, COMPOSITE: None}))
        stack.enter_context(
            override_composite_kernels({op: partial(whole_ops.composite_kernel, op) for op in composite})
        )
        for op in composite:
            stack.enter_context(_python_kernels(op, {AUTOGRAD_CPU: partial(whole_ops.autograd_kernel, op)}))
        for op in whole_ops.PARTS.keys() - {*composite, *plugin_ops()}:
            kernel = partial(whole_ops.by_parts, op, _current_autograd_kernel(op))
            stack.enter_context(_python_kernels(op, {AUTOGRAD_CPU: kernel}))
        yield


def _is_split_by_autograd(op: OpOverload) -> bool:
    return op.has_kernel_for_dispatch_key(COMPOSITE) or AUTOGRAD in op.py_kernels


def _current_autograd_kernel(op: OpOverload) -> Kernel:
    """The kernel that the tracers now run for CPU tensors, in the dispatcher's order of preference."""
    has_cpu_kernel = any(map(op.has_kernel_for_dispatch_key, (DispatchKey.CPU, DispatchKey.CompositeExplicitAutograd)))
    keys = (AUTOGRAD_CPU, AUTOGRAD) if has_cpu_kernel else (AUTOGRAD_CPU, COMPOSITE, AUTOGRAD)
    key = next(filter(op.has_kernel_for_dispatch_key, keys), AUTOGRAD_CPU)
    return op.py_kernels.get(key) or partial(call_kernel, op, key)


def _formula_before_autograd(formula: Formula) -> AbstractContextManager[None]:
    otherwise = _current_autograd_kernel(formula.op)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        result = formula.apply(args, kwargs)
        return otherwise(*args, **kwargs) if result is NotImplemented else result

    return _python_kernels(formula.op, {AUTOGRAD_CPU: kernel})


def _formulas_before_functionalization(early: Mapping[OpOverload, Formula]) -> AbstractContextManager[object]:
    dispatch = FunctionalTensorMode.__torch_dispatch__

    def dispatch_with_formulas(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in early:
            with mode:
                result = early[op].apply(args, kwargs or {})
            if result is not NotImplemented:
                return result
        return dispatch(mode, op, types, args, kwargs)

    return patch.object(FunctionalTensorMode, "__torch_dispatch__", dispatch_with_formulas)


@contextmanager
def _apply_formulas_early() -> Iterator[None]:
    """An op passes autograd and then functionalisation on its way to the table of decompositions, and may not arrive.

    Autograd splits a composite op, and fails on one without a derivative. Functionalisation splits a composite op
    when autograd is off, and wraps one that updates its arguments. The formulas of `ttc.decomposes` come first.
    """
    early = {}
    with ExitStack() as stack:
        for op, formula in formulas().items():
            if _is_split_by_autograd(op) or schema_of(op).is_mutable:
                early[op] = formula
            if _is_split_by_autograd(op) or not has_derivative(op):
                stack.enter_context(_formula_before_autograd(formula))
        if early:
            stack.enter_context(_formulas_before_functionalization(early))
        yield


def _allow_item() -> AbstractContextManager[object]:
    """The gradient of a loop pops its Python integers with `item`, which fake tensors refuse by default."""
    return patch.object(TracingContext.get().fake_mode, "allow_scalar_outputs", True)


@contextmanager
def _warn_of_no_failed_gradient() -> Iterator[None]:
    """Autograd warns with a traceback where it cannot trace a gradient, even if the graph then falls back."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Error detected in .* Traceback of forward call")
        yield


@contextmanager
def aot_patches() -> Iterator[None]:
    """Where two patches replace one kernel the later wins: the user's formula, then a plug-in, then ttc's own rule."""
    with (
        _keep_resizing_whole(),
        _decompose_before_autograd(),
        _split_by_own_rules(),
        _keep_ops_whole(),
        _apply_formulas_early(),
        _allow_item(),
        _warn_of_no_failed_gradient(),
    ):
        yield
