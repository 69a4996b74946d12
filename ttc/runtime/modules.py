"""Moves a tensor, or all of a module's, to where compiled programs read and update them."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

import torch
from torch import nn

from ttc.capture.private import become
from ttc.capture.storage import span
from ttc.dialects.forms import Form, Role, parameter_steps
from ttc.errors import TtcError
from ttc.runtime.device_tensor import DeviceTensor, on_host
from ttc.runtime.lock import exclusive
from ttc.runtime.weights import ResidentWeights


def _require_dense(tensor: object, what: str) -> None:
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or tensor.device.type != "cpu":
        found = f"a {type(tensor).__name__}"
        if torch.is_tensor(tensor):
            found = f"a {tensor.layout} tensor on {tensor.device}"
        raise TtcError(f"ttc.to_device takes {what}, not {found}")


def as_parameter(tensor: torch.Tensor, role: Role = Role.TRAINED) -> DeviceTensor:
    """The tensor's values in a parameter's form, which its gradient and its optimizer's state have too."""
    form = Form(role, parameter_steps(tuple(tensor.shape)))
    return DeviceTensor.of(on_host(tensor).detach().clone(memory_format=torch.contiguous_format), form)


def _frozen_role(parameter: nn.Parameter, owners: list[nn.Module]) -> Role:
    """The parameter's role for as long as it takes no gradient."""
    looks_up = [isinstance(owner, nn.Embedding | nn.EmbeddingBag) for owner in owners]
    if any(looks_up):
        return Role.FROZEN_TABLE if all(looks_up) else Role.FROZEN
    return Role.FROZEN_MATRIX if parameter.dim() == 2 else Role.FROZEN


def _move_parameter(parameter: nn.Parameter, role: Role) -> None:
    """It stays the same object, so that ties hold, and optimizers that have it already."""
    moved = nn.Parameter(as_parameter(parameter, role), parameter.requires_grad)
    gradient = parameter.grad
    become(parameter, moved)
    ResidentWeights.forget(id(parameter))
    if gradient is not None and gradient.layout == torch.strided:  # A sparse one stays on the host.
        gradient = as_parameter(gradient)
    parameter.grad = gradient


def _refuse_shared_memory(tensors: dict[str, torch.Tensor]) -> None:
    """Each object gets a copy of its own, so a tie through `.data` or a view would be lost."""
    starts = sorted((x.data_ptr(), name) for name, x in tensors.items() if x.numel() and type(x) is not DeviceTensor)
    for (start, name), (next_start, other) in pairwise(starts):
        x = tensors[name]
        if next_start < start + span(x.shape, x.stride()) * x.element_size():
            raise TtcError(
                f"ttc.to_device would untie {name} and {other}, which share memory. "
                "Tie them by assigning the one Parameter to both, or give each a clone"
            )


@exclusive
def move_module(module: nn.Module) -> None:
    tensors = dict([*module.named_parameters(), *module.named_buffers()])
    for name, tensor in tensors.items():
        _require_dense(tensor, f"a module of dense CPU tensors ({name})")
        if type(tensor) not in (torch.Tensor, nn.Parameter, DeviceTensor):
            raise TtcError(f"ttc.to_device takes a module of ordinary tensors, but {name} is a {type(tensor).__name__}")
    _refuse_shared_memory(tensors)
    owners: dict[nn.Parameter, list[nn.Module]] = defaultdict(list)
    for owner in module.modules():
        for parameter in owner.parameters(recurse=False):
            owners[parameter].append(owner)
    for parameter in owners:
        if not isinstance(parameter, DeviceTensor):
            _move_parameter(parameter, _frozen_role(parameter, owners[parameter]))
    buffers = {x: DeviceTensor.of(x.clone(), Form(Role.BUFFER)) for x in module.buffers() if type(x) is torch.Tensor}
    for owner in module.modules():
        for name, buffer in owner.named_buffers(recurse=False, remove_duplicate=False):
            setattr(owner, name, buffers.get(buffer, buffer))


def move_tensor(tensor: torch.Tensor) -> torch.Tensor:
    _require_dense(tensor, "a module or a dense CPU tensor")
    if tensor.requires_grad:
        raise TtcError("ttc.to_device takes no tensor that requires a gradient; detach it first, or pass its module")
    return tensor if isinstance(tensor, DeviceTensor) else DeviceTensor.of(tensor.clone())


def move_state(tensor: torch.Tensor) -> torch.Tensor:
    """Turn a tensor of an optimizer's state, which it may have loaded from a file, into one on the device."""
    if not isinstance(tensor, DeviceTensor):
        become(tensor, as_parameter(tensor))
    return tensor
