"""PyTorch's private names, which may change in any release. The rest of ttc imports them from here.

Importing this module checks that the installed PyTorch has them all. Every way into ttc imports it, so a missing name
is one clear error. It imports nothing of the compiler, since the runtime needs it too.
"""

# ruff: noqa: F401 - the imports are for other modules.

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, Self, TypeVar, cast

import torch

from ttc.errors import TtcError

Function = TypeVar("Function", bound=Callable[..., Any])

TESTED_VERSIONS = ("2.13", "2.16")


@contextmanager
def required() -> Iterator[None]:
    """Report a name that the block fails to find as an unsupported version of PyTorch."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        missing = re.sub(r" \(.*\)$", "", str(error))  # An ImportError ends with the module's file.
        raise TtcError(
            f"torch {torch.__version__} lacks a private name that ttc needs: {missing}. "
            f"ttc is tested with torch {' and '.join(TESTED_VERSIONS)}; install one of those"
        ) from None


def _require(owner: object, *names: str) -> None:
    with required():
        attrgetter(*names)(owner)


with required():
    from torch import _assert_async as assert_async
    from torch import _lazy_clone as lazy_clone
    from torch._C import DispatchKey, _disabled_torch_function_impl
    from torch._C import _are_functorch_transforms_active as are_functorch_transforms_active
    from torch._C import _AutoDispatchBelowAutograd as below_autograd
    from torch._C import _dispatch_get_all_op_names as dispatcher_op_names
    from torch._C import _dispatch_has_kernel as dispatcher_has_op
    from torch._C import _dispatch_has_kernel_for_dispatch_key as dispatcher_has_kernel
    from torch._C import _dispatch_tls_local_exclude_set as excluded_dispatch_keys
    from torch._C import _dispatch_tls_local_include_set as included_dispatch_keys
    from torch._C import _is_cow_tensor as is_copy_on_write
    from torch._C._dynamo.eval_frame import _set_lru_cache as set_lru_cache
    from torch._C._dynamo.eval_frame import get_eval_frame_callback
    from torch._decomp import _core_aten_decompositions_post_autograd as core_aten_decompositions
    from torch._decomp import decomposition_table as all_decompositions
    from torch._decomp.decompositions import upsample_compute_output_size
    from torch._dispatch.python import enable_python_dispatcher
    from torch._dynamo import config as dynamo_config
    from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.convert_frame import compile_lock
    from torch._dynamo.eval_frame import skip_code
    from torch._dynamo.exc import UncapturedHigherOrderOpError
    from torch._dynamo.symbolic_convert import InstructionTranslator
    from torch._dynamo.variables import builtin as dynamo_builtins
    from torch._dynamo.variables import higher_order_ops as dynamo_higher_order_ops
    from torch._functorch._aot_autograd.descriptors import (
        ForwardTokenAOTInput,
        ForwardTokenAOTOutput,
        GradAOTOutput,
        InputMutationAOTOutput,
        PlainAOTInput,
        PlainAOTOutput,
        SyntheticBaseAOTInput,
    )
    from torch._functorch.partitioners import default_partition
    from torch._guards import CompileContext, TracingContext, active_fake_mode, detect_fake_mode, tracing
    from torch._higher_order_ops.flex_attention import flex_attention
    from torch._higher_order_ops.utils import materialize_as_graph
    from torch._library.custom_ops import CustomOpDef, _maybe_get_opdef
    from torch._ops import OpOverload, OpOverloadPacket
    from torch._subclasses import FakeTensor, FakeTensorMode
    from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
    from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
    from torch.export import _trace as export_trace
    from torch.export.exported_program import _override_composite_implicit_decomp as override_composite_kernels
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, PendingUnbackedSymbolNotFound
    from torch.utils import _pytree as pytree
    from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
    from torch.utils._python_dispatch import _disable_current_modes as disable_current_modes
    from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

# What the tracers raise where they would need a tensor's values.
DATA_DEPENDENT_ERRORS = (
    *(GuardOnDataDependentSymNode, PendingUnbackedSymbolNotFound),
    *(DataDependentOutputException, DynamicOutputShapeException),
)
# What ttc uses of `pytree`.
PYTREE_NAMES = (
    *("MappingKey", "TreeSpec", "keystr", "register_pytree_node", "tree_flatten", "tree_flatten_with_path"),
    *("tree_is_leaf", "tree_leaves", "tree_leaves_with_path", "tree_map", "tree_map_only", "tree_structure"),
    "tree_unflatten",
)
# The dictionaries in which a module keeps its submodules and its weights.
MODULE_TABLES = ("_modules", "_parameters", "_buffers")
FORWARD_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")  # A tensor's.

# The attributes that this module reads, the ops that this package calls, and what patches.py replaces.
_require(pytree, *PYTREE_NAMES)
_require(torch.nn.Module(), *MODULE_TABLES, *FORWARD_HOOKS)
_require(torch.Tensor, "_version", "_make_wrapper_subclass", "_is_view", *_HOOKS)
_require(torch._C, "_swap_tensor_impl")
_require(torch.UntypedStorage, "_cdata")
_require(torch.ops.aten.relu.default, "_schema", "_op_dk", "py_kernels", "_dispatch_cache")
_require(torch.ops.aten, "_assert_async.msg", "_assert_scalar", "_local_scalar_dense", "_to_copy")
_require(torch.ops.aten, "_has_compatible_shallow_copy_type", "_softmax_backward_data", "_unsafe_view")
_require(torch.fx.proxy.TracerBase, "_filter_traceback_frames")
_require(dynamo_config, "ignore_logging_functions")
_require(dynamo_higher_order_ops, "_call_while_loop")
_require(export_trace, "register_buffer_assignment_hook")

# Ops.

AUTOGRAD, AUTOGRAD_CPU, COMPOSITE = DispatchKey.Autograd, DispatchKey.AutogradCPU, DispatchKey.CompositeImplicitAutograd
# All that a trace shows of an assignment to `tensor.data`.
ASSIGNS_DATA = torch.ops.aten._has_compatible_shallow_copy_type.default
# A view that autograd takes for a new tensor.
UNSAFE_VIEW = torch.ops.aten._unsafe_view.default


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    return op._schema


def call_kernel(op: OpOverload, key: DispatchKey, /, *args: Any, **kwargs: Any) -> Any:
    """Run the kernel that the C++ dispatcher has for `key`, even if a Python kernel overrides it."""
    return op._op_dk(key, *args, **kwargs)


def overload_of(definition: CustomOpDef) -> OpOverload:
    """The op that `torch.library.custom_op` has defined."""
    with required():
        return definition._opoverload


def has_derivative(op: OpOverload) -> bool:
    """Whether autograd has a formula for the op itself. `custom_op` registers a kernel even where it has none."""
    if definition := _maybe_get_opdef(op):
        with required():
            return definition._backward_fn is not None
    return any(dispatcher_has_kernel(op.name(), key) for key in (AUTOGRAD, AUTOGRAD_CPU))


def has_fake_kernel(op: OpOverload) -> bool:
    """Whether the tracers can find the shapes of the op's results."""
    if definition := _maybe_get_opdef(op):
        with required():
            return definition._abstract_fn is not None
    keys = DispatchKey.Meta, DispatchKey.CompositeExplicitAutograd, COMPOSITE
    return any(map(op.has_kernel_for_dispatch_key, keys))


# Graphs.


def dynamo_source(placeholder: torch.fx.Node) -> str | None:
    """The expression by which Dynamo reads an argument, such as `L['self']._parameters['weight']`."""
    source = getattr(placeholder, "_dynamo_source", None)
    return source.name if source else None


def backend_settings(callback: Any, backend: Callable[..., Any]) -> dict[str, Any] | None:
    """If Dynamo's `callback` compiles with this backend, the options and the mode that `torch.compile` was given."""
    while callback and getattr(callback, "compiler_fn", None) is not backend:
        callback = getattr(callback, "_torchdynamo_orig_backend", None)
    return {name: x for name, x in callback.kwargs.items() if name in ("options", "mode")} if callback else None


def current_torch_compile() -> object | None:
    """An object that stands for the call of `torch.compile` for which Dynamo is tracing now, if it is."""
    try:
        return InstructionTranslator.current_tx().output.compiler_fn
    except AttributeError:
        return None


def untraced(function: Function) -> Function:
    """Keep Dynamo from compiling the function, which a compiled one may call from a part that it leaves to Python."""
    return cast(Function, torch.compiler.disable(function))


def mark_boxed(function: Function) -> Function:
    """Tell AOTAutograd to pass the function's arguments as one list."""
    function._boxed_call = True  # type: ignore[attr-defined]
    return function


def make_buffers_plain_attributes(module: torch.nn.Module) -> None:
    vars(module).update(module._buffers)
    module._buffers.clear()


# Tensors.


def storage_id(tensor: torch.Tensor) -> int:
    """A number that is equal for live tensors that share a storage, fake ones included."""
    return int(torch.Tensor.untyped_storage(tensor)._cdata)


def version_counter(tensor: torch.Tensor) -> int:
    """A count that most updates in place raise. PyTorch keeps none for an inference tensor."""
    return 0 if tensor.is_inference() else tensor._version


def become(parameter: torch.Tensor, new: torch.Tensor) -> None:
    """Turn `parameter` into `new`, with its own attributes and hooks.

    `torch.utils.swap_tensors` refuses a tensor that has a weak reference, as any has that was ever compiled.
    """
    vars(parameter).update(vars(new))
    parameter.__class__, new.__class__ = type(new), type(parameter)
    torch._C._swap_tensor_impl(parameter, new)
    for name in _HOOKS:
        if hooks := getattr(parameter, name):
            setattr(parameter, name, hooks)  # This gives them to autograd.


def set_storage_access_error(tensor: torch.Tensor, message: str | None) -> None:
    """Have any access to the tensor's memory raise `message`, or with None allow it again."""
    # torch 2.13 could never allow it again, and so goes without.
    if not hasattr(torch._C, "_clear_storage_data_ptr_access_error_msg"):
        return
    if message is None:
        torch._C._clear_storage_data_ptr_access_error_msg(storage_id(tensor))
    else:
        torch._C._set_storage_data_ptr_access_error_msg(storage_id(tensor), message)


if hasattr(torch._C, "_clear_storage_data_ptr_access_error_msg"):
    _require(torch._C, "_set_storage_data_ptr_access_error_msg")


class WrapperTensor(torch.Tensor):
    """A tensor with no memory of its own. Its subclass gives each op a meaning, in `__torch_dispatch__`."""

    __torch_function__ = _disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def shaped_like(cls, tensor: torch.Tensor) -> Self:
        return cls._make_wrapper_subclass(
            cls, tensor.shape, tensor.stride(), tensor.storage_offset(), dtype=tensor.dtype
        )

    def _is_view(self) -> bool:
        """The tracers would take a view's base for a subclass. The wrapped tensor tells them that it is a view."""
        return False
