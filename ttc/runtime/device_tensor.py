"""Tensors that stay on the device between calls, and come to the host only when it reads them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self, cast

import torch
from torch import nn

from ttc.capture.private import (
    UNSAFE_VIEW,
    CompileContext,
    WrapperTensor,
    active_fake_mode,
    return_and_correct_aliasing,
    set_storage_access_error,
    storage_id,
    tree_leaves,
    tree_map_only,
    untraced,
)
from ttc.capture.storage import written_arguments
from ttc.dialects.forms import Form, Role
from ttc.errors import TtcError
from ttc.runtime.copies import Copies, Held, Transfer
from ttc.runtime.lock import exclusive

aten = torch.ops.aten

_NO_MEMORY = "a ttc.to_device tensor has no memory on the host to share with another tensor; use clone or copy_"
_HALF_WRITTEN = (
    "a call failed while it was updating this ttc.to_device tensor in place, so its values are lost. "
    "Overwrite all of it, as with zero_, copy_ or a cache's reset(), or make a new one"
)
_OVERWRITES = (aten.zero_, aten.fill_, aten.copy_)
_MAKES_STATE = (aten.zeros_like, aten.full_like)  # As an optimizer does, for each parameter.
_READS_ONLY_THE_SHAPE = (
    *(aten.empty_like, aten.zeros_like, aten.ones_like, aten.full_like),
    *(aten.new_empty, aten.new_empty_strided, aten.new_zeros, aten.new_ones, aten.new_full),
)


class DeviceTensor(WrapperTensor):
    """A tensor with a copy on the host, on the device, or both.

    A program returns an updated ttnn tensor, which takes the old one's place. It may lie in the old one's buffer.
    """

    _host: torch.Tensor  # A view of `_copies.host`, whose values may be stale.
    _copies: Copies

    def __new__(cls, host: torch.Tensor, copies: Copies) -> Self:
        with torch.inference_mode(host.is_inference()):
            self = cls.shaped_like(host)
        self._host, self._copies = host, copies
        return self

    @classmethod
    def of(cls, host: torch.Tensor, form: Form = Form()) -> Self:  # noqa: B008 - it is frozen.
        """Wrap a tensor that nothing else uses."""
        self = cls(host, Copies(host, form))
        set_storage_access_error(self, _NO_MEMORY)  # Whatever bypasses the dispatcher would read a null pointer.
        return self

    @classmethod
    def holding(cls, value: Any, transfer: Transfer, host: torch.Tensor, form: Form, *, is_private: bool) -> Self:
        """Wrap a program's result. `host` is the memory that it is downloaded to, if ever."""
        self = cls.of(host, form)
        self._copies.hold(Held(value, transfer, is_private))
        self._copies.host_is_current = False
        return self

    def form(self, *, is_updated: bool = False) -> Form:
        """How programs take it. A parameter is frozen until it first takes a gradient or an update."""
        if self._copies.form.role.is_frozen and (self.requires_grad or is_updated):
            self._copies.form = Form(Role.TRAINED, self._copies.form.steps)
        return self._copies.form

    def is_whole(self) -> bool:
        """Whether this is the whole tensor that the device holds, and not a slice or another view of it."""
        return self._host.dtype == self._copies.host.dtype and self._host.is_set_to(self._copies.host)

    def on_host(self) -> torch.Tensor:
        self._copies.download()
        return self._host

    def on_device(self, transfer: Transfer, *, to_overwrite: bool = False, may_be_shared: bool = False) -> Any:
        """The ttnn tensor. One `to_overwrite` has its buffer to itself; one that `may_be_shared` has that no longer."""
        held = self._copies.device
        if held is None or held.transfer.form != transfer.form:
            self._copies.hold(held := Held(transfer.upload(self.on_host()), transfer, is_private=True))
        elif to_overwrite and not (held.is_private and len(held.holders) == 1):
            self._copies.hold(held := Held(transfer.clone(held.value), transfer, is_private=True))
        held.is_private &= not may_be_shared
        return held.value

    def replace(self, value: Any, transfer: Transfer, *, is_private: bool) -> None:
        """Take a program's update of this tensor."""
        self._take(Held(value, transfer, is_private))
        torch.autograd.graph.increment_version(self)

    def _take(self, held: Held | None) -> Self:
        self._copies.hold(held)
        self._copies.host_is_current = False
        return self

    def give_up(self) -> None:
        """Make the tensor unreadable until it gets a new value, since a program is about to overwrite its buffer."""
        self._copies.hold(None)
        self._copies.host_is_current, self._copies.why_lost = False, _HALF_WRITTEN

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["_host"], None

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, torch.Tensor], *_: object) -> torch.Tensor:
        """Give the tracers a plain tensor, so that the backend alone knows that it lies on the device."""
        return inner["_host"]

    def __coerce_same_metadata_as_tangent__(self, *_: object) -> DeviceTensor:
        return _Tangent(self._host, self._copies)

    @classmethod
    @untraced
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        first: Any = args[0] if args else None
        if torch.Tag.inplace_view in op.tags and op is not aten.detach_.default:
            raise TtcError(f"{op} would change the shape or the storage of a tensor on the device; use a view")
        if op is aten.copy_.default and _can_share(*args[:2]):
            return first._take(args[1]._copies.device)
        if op in _OF_GRADIENTS and (result := _OF_GRADIENTS[op](*args, **kwargs)) is not None:
            return result

        # These are stale until they are downloaded, which only an op that reads their values needs.
        host_args, host_kwargs = tree_map_only(DeviceTensor, lambda x: x._host, (args, kwargs))
        on_hosts = partial(op, *host_args, **host_kwargs)
        if op.overloadpacket in _READS_ONLY_THE_SHAPE:
            made = on_hosts()
            is_state = op.overloadpacket in _MAKES_STATE and first.form().role == Role.TRAINED and first.is_whole()
            return DeviceTensor.of(made, first.form()) if is_state and made.is_cpu else made
        if op is UNSAFE_VIEW and first._host.is_contiguous():  # AOTAutograd hides a view with it.
            return DeviceTensor(on_hosts(), first._copies)
        if op.is_view and isinstance(first, DeviceTensor):
            views = on_hosts()
            if all(storage_id(view) == storage_id(first._host) for view in tree_leaves(views)):  # Not a reshape's copy.
                return _as_views(views, op, args, kwargs)
        return _run_on_host(on_hosts, op, args, kwargs)

    def numpy(self, *, force: bool = False) -> Any:
        """A read-only copy, since the device would not see writes to it."""
        array = self.on_host().clone().numpy()
        array.flags.writeable = False
        return array

    def _shows_memory(self) -> bool:
        """A module's tensors show the host's, from which safetensors writes them. The tracers need no values."""
        return self.form().role != Role.PLAIN and CompileContext.try_get() is None and active_fake_mode() is None

    def untyped_storage(self) -> torch.UntypedStorage:
        return self.on_host().untyped_storage() if self._shows_memory() else super().untyped_storage()

    def data_ptr(self) -> int:
        return self.on_host().data_ptr() if self._shows_memory() else super().data_ptr()

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TtcError(_NO_MEMORY)

    def _assign(self, new: torch.Tensor) -> None:
        """`weight.data = new` copies the values, since the two cannot share memory. Earlier views keep the old ones."""
        if self.form().role == Role.PLAIN or not self.is_whole():
            self._refuse()
        if (new.shape, new.dtype) != (self.shape, self.dtype):
            raise TtcError(
                "a module's tensor on the device keeps its dtype and shape; change them before ttc.to_device"
            )
        if stays_on_device(new) and cast(DeviceTensor, new)._copies is self._copies:  # As after `weight.data += 1`.
            return
        with torch.inference_mode(self._host.is_inference()):
            fresh = DeviceTensor.of(torch.empty_like(self._host), self.form())
            fresh.copy_(new.detach())
        self._host, self._copies = fresh._host, fresh._copies

    __dlpack__ = share_memory_ = _refuse
    data = property(torch.Tensor.data.__get__, _assign)  # type: ignore[attr-defined]

    def tolist(self) -> Any:
        return self.on_host().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"ttc.to_device({self.on_host()})"

    def __format__(self, spec: str) -> str:
        return format(self.on_host(), spec) if self.dim() == 0 else super().__format__(spec)

    def __copy__(self) -> torch.Tensor:
        """It shares the values. By way of `__reduce_ex__`, it would share only the host's copy of them."""
        return nn.Parameter(self.detach(), self.requires_grad) if isinstance(self, nn.Parameter) else self.detach()

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        form = self.form() if self.is_whole() else Form()  # A form's steps hold for one shape.
        copy: torch.Tensor = DeviceTensor.of(self.on_host().clone(), form)
        memo[id(self)] = copy = nn.Parameter(copy, self.requires_grad) if isinstance(self, nn.Parameter) else copy
        return copy

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle it as a plain tensor, which loads without ttc. Tied weights share their storage, as they do here."""
        plain = self.on_host().detach() if self.is_whole() else self.on_host().clone()
        plain = nn.Parameter(plain, self.requires_grad) if isinstance(self, nn.Parameter) else plain
        return plain.__reduce_ex__(protocol)


class _Tangent(DeviceTensor):
    """A gradient on its way into a backward graph. AOTAutograd would refuse a tensor that it can look into."""

    @property
    def __tensor_flatten__(self) -> Any:
        raise AttributeError


def _as_views(views: Any, op: Any, args: Any, kwargs: Any) -> Any:
    """Wrap the views that `op` has made of its first argument's copy on the host."""
    base = args[0]
    wrapped = tree_map_only(torch.Tensor, lambda view: DeviceTensor(view, base._copies), views)
    set_storage_access_error(base, None)
    aliased = return_and_correct_aliasing(op, args, kwargs, wrapped)
    set_storage_access_error(base, _NO_MEMORY)
    return aliased


def _run_on_host(run: Callable[[], Any], op: Any, args: Any, kwargs: Any) -> Any:
    """Download what `op` reads, `run` it on the host's copies, and drop the device's copy of what it writes."""
    given = _device_tensors((args, kwargs))
    overwrites_first = op.overloadpacket in _OVERWRITES and stays_on_device(args[0])
    for tensor in given[1:] if overwrites_first else given:
        tensor._copies.download()
    # The schemas of torch.distributed's collectives do not say what they write.
    written = given if op.namespace == "c10d" else _device_tensors(written_arguments(op, args, kwargs))
    for tensor in written:
        if tensor._copies.host_is_current:  # The op may fail after it has written a part.
            tensor._copies.hold(None)
    result = run()
    for tensor in written:
        tensor._copies.hold(None)
        tensor._copies.host_is_current = True
    by_host = {id(x._host): x for x in (*given, *written)}
    by_storage = {storage_id(x._host): x._copies for x in given}

    def wrapped(x: torch.Tensor) -> torch.Tensor:
        """Some ops give a view that their schema does not declare, such as `unsafe_split`."""
        if id(x) in by_host:
            return by_host[id(x)]
        copies = by_storage.get(storage_id(x)) if x.layout == torch.strided else None
        return DeviceTensor(x, copies) if copies else x

    return tree_map_only(torch.Tensor, wrapped, result)


def _device_tensors(tree: Any) -> list[DeviceTensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, DeviceTensor)]


def _can_share(target: Any, source: Any) -> bool:
    """Whether `target.copy_(source)` can take the source's ttnn tensor, and move no data."""
    if not (isinstance(target, DeviceTensor) and isinstance(source, DeviceTensor)):
        return False
    alike = (target.shape, target.dtype, target.form()) == (source.shape, source.dtype, source.form())
    is_on_device = source._copies.device is not None and not source._copies.host_is_current
    return alike and is_on_device and target.is_whole() and source.is_whole()


def _gradient(x: Any) -> Held | None:
    """What the device holds of a parameter's gradient, or of a tensor like it, if the host has not read that."""
    is_unread = stays_on_device(x) and x.form().role == Role.TRAINED and not x._copies.host_is_current
    return x._copies.device if is_unread else None


@exclusive
def _sum(x: Any, y: Any, alpha: float = 1, *, in_place: bool) -> DeviceTensor | None:
    if alpha != 1 or not _can_share(x, y) or (held := _gradient(y)) is None:
        return None
    if not x._copies.host_is_current or x._host.any():  # It is zeros after `zero_grad(set_to_none=False)`.
        held = Held(held.transfer.add(x.on_device(held.transfer), held.value), held.transfer, is_private=True)
    total: DeviceTensor = x if in_place else DeviceTensor.of(torch.empty_like(x._host), x.form())
    return total._take(held)


@exclusive
def _scale(x: DeviceTensor, factor: Any) -> DeviceTensor | None:
    if (held := _gradient(x)) is None or not torch.is_tensor(factor) or (factor.dim(), factor.dtype) != (0, x.dtype):
        return None
    return x._take(Held(held.transfer.scale(held.value, on_host(factor)), held.transfer, is_private=True))


@exclusive
def _norm(x: DeviceTensor, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    held = _gradient(x)
    return held.transfer.norm(held.value) if held and (order, dim, keepdim, dtype) == (2, None, False, None) else None


# Each gives None where it leaves the op to the host.
_OF_GRADIENTS: dict[Any, Callable[..., Any]] = {
    aten.add.Tensor: partial(_sum, in_place=False),
    aten.add_.Tensor: partial(_sum, in_place=True),
    aten.mul_.Tensor: _scale,
    aten.linalg_vector_norm.default: _norm,
}


def refuse_borrowed_storage(base: torch.Tensor) -> None:
    """Refuse the plain tensor that AOTAutograd may make of the empty storage of `DeviceTensor`s that overlap."""
    if type(base) is torch.Tensor and not base.const_data_ptr():
        raise TtcError(_NO_MEMORY)


def on_host(value: Any) -> Any:
    return value.on_host() if isinstance(value, DeviceTensor) else value


def stays_on_device(value: Any) -> bool:
    return isinstance(value, DeviceTensor) and value.is_whole()
