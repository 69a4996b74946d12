"""State that a model keeps from call to call. torch.export drops what is not in a buffer, so that is refused."""

from __future__ import annotations

import inspect
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from ttc.capture.attributes import Holdings, attributes_of, describe, fields_of
from ttc.capture.origins import calling_line, origin_of
from ttc.capture.private import ASSIGNS_DATA, OpOverload, pytree, storage_id
from ttc.capture.storage import is_random, tensors_in, written_arguments
from ttc.errors import TtcError

Attribute = tuple[torch.nn.Module, str]

_CASTS = ("aten.to.", "aten.type_as.")
_ALTERNATIVE = 'or use torch.compile(backend="ttc")'


def _spelled(attribute: Attribute) -> str:
    module, name = attribute
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    return f"{type(module).__name__}.{name}" + (f" at {code.co_filename}:{code.co_firstlineno}" if code else "")


def _differing(modules: Sequence[torch.nn.Module], before: Sequence[Any], after: Sequence[Any]) -> list[Attribute]:
    described = zip(modules, before, after, strict=True)
    return [(module, name) for module, old, new in described for name in old | new if old.get(name) != new.get(name)]


class _Call:
    """Watches the traced call of `root`, through hooks. With `is_second`, another call comes before it."""

    def __init__(self, root: torch.nn.Module, modules: Sequence[torch.nn.Module], *, is_second: bool) -> None:
        self._root, self._modules, self._is_second = root, modules, is_second
        self.changed: list[Attribute] = []
        self.recast: list[Attribute] = []  # The buffers that it gives another dtype.

    def _describe(self) -> list[dict[str, object]]:
        def identify(x: object) -> object:
            if isinstance(x, np.ndarray):
                return x.tobytes()
            # A second call may well store other tensors and objects than the first. The graph shows if it reads them.
            return type(x) if self._is_second else (id(x), x)

        def describe_deeply(value: object) -> object:
            seen: set[int] = set()

            def with_fields(x: object) -> object:
                fields = {} if id(x) in seen else fields_of(x)
                seen.add(id(x))
                return identify(x), fields and describe(fields, with_fields)

            return describe(value, with_fields)

        return [{name: describe_deeply(x) for name, x in own.items()} for own in attributes_of(self._modules)]

    def _start(self, root: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._is_second:  # The clones tell what stems from the first call's inputs.
            args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
            root.forward(*args, **kwargs)
        self._before = self._describe()
        named = ((module, module.named_buffers(recurse=False, remove_duplicate=False)) for module in root.modules())
        self._buffers = {(module, name): buffer for module, buffers in named for name, buffer in buffers}

    def _finish(self, _root: torch.nn.Module, _inputs: tuple[Any, ...], outputs: Any) -> Any:
        """Turn each assignment to a buffer into a copy into the old tensor. What shares that is cloned first."""
        self.changed = [x for x in _differing(self._modules, self._before, self._describe()) if x not in self._buffers]
        assigned = {attribute: old for attribute, old in self._buffers.items() if getattr(*attribute) is not old}
        overwritten = set(map(storage_id, assigned.values()))

        def kept(x: torch.Tensor) -> torch.Tensor:
            return x.clone() if storage_id(x) in overwritten else x

        for attribute, old in assigned.items():
            new = getattr(*attribute)
            if new is None or new.shape != old.shape:
                rule = "the model gives this buffer another shape, and a program's are fixed"
                raise TtcError(f"{_spelled(attribute)}: {rule}. Update a buffer of a fixed size, {_ALTERNATIVE}")
            if sum(buffer is old for buffer in self._buffers.values()) > 1:
                rule = "the model assigns this buffer, whose tensor is another buffer too"
                raise TtcError(f"{_spelled(attribute)}: {rule}. Register a clone, {_ALTERNATIVE}")
            if new.dtype != old.dtype:
                self.recast.append(attribute)
        if not assigned:
            return outputs
        outputs, values = pytree.tree_map_only(torch.Tensor, kept, (outputs, [getattr(*x) for x in assigned]))
        for (attribute, old), new in zip(assigned.items(), values, strict=True):
            setattr(*attribute, old.copy_(new))
        return outputs

    @contextmanager
    def watching(self) -> Iterator[None]:
        """It leaves the modules as they were, where export would leave fake tensors in new attributes."""
        holdings = Holdings(self._modules, in_fields=True)
        try:
            with (
                self._root.register_forward_pre_hook(self._start, with_kwargs=True),
                self._root.register_forward_hook(self._finish),
            ):
                yield
        finally:
            holdings.restore()


def _is_idle_cast(node: Node) -> bool:
    """Whether it gives its operand back. A trace takes each later use of that tensor for a use of this result."""
    if not str(node.target).startswith((*_CASTS, "aten.contiguous.")):
        return False
    return storage_id(node.meta["val"]) == storage_id(node.all_input_nodes[0].meta["val"])


def _number_of_outputs(module: GraphModule, arguments: Iterable[object], numbers: dict[str, int]) -> int:
    """Number each value by how it is computed, so that equal numbers mean equal values, also in another graph."""
    found: dict[Node, int] = {}
    last_writes: dict[int, int] = {}  # By the storage.
    names = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=False))

    def read(node: Node) -> Any:
        return found[node], [last_writes.get(storage_id(x)) for x in tensors_in(node.meta.get("val"))]

    def source(node: Node) -> object:
        if node.op != "get_attr":
            return names.get(node, node.target)
        held = getattr(module, str(node.target))
        return _number_of_outputs(held, count(), numbers) if isinstance(held, GraphModule) else _digest(held)

    for node in module.graph.nodes:
        if _is_idle_cast(node):
            found[node] = found[node.all_input_nodes[0]]
            continue
        found[node] = numbers.setdefault(repr((source(node), map_arg((node.args, node.kwargs), read))), len(numbers))
        if isinstance(node.target, OpOverload):
            args, kwargs = map_arg((node.args, node.kwargs), lambda x: x.meta.get("val"))
            last_writes |= {storage_id(x): found[node] for x in written_arguments(node.target, args, kwargs)}
    return found[module.graph.output_node()]


def _digest(x: object) -> object:
    if not isinstance(x, torch.Tensor):
        return x
    return x.shape, x.dtype, zlib.crc32(x.detach().flatten().contiguous().view(torch.uint8).numpy())


def _arguments(exported: ExportedProgram) -> Iterator[object]:
    """What identifies each argument. Each call makes its own constants, so those go by their values."""
    for spec in exported.graph_signature.input_specs:
        is_constant = str(spec.target).startswith("lifted_tensor")
        yield _digest(exported.constants[str(spec.target)]) if is_constant else spec.target or spec.arg.name


def _repeats(first: ExportedProgram, both: ExportedProgram) -> bool:
    """Whether the second call, whose results `both` gives, computes them as the first does."""
    numbers: dict[str, int] = {}
    draws, draws_of_both = (sum(is_random(node.target) for node in x.graph.nodes) for x in (first, both))
    outputs = {_number_of_outputs(x.graph_module, _arguments(x), numbers) for x in (first, both)}
    return draws_of_both == 2 * draws and len(outputs) == 1


def _only_casts_buffers(exported: ExportedProgram) -> bool:
    """Whether each buffer that gets another dtype gets its own values, as after `self.mask = self.mask.to(dtype)`."""
    for node in exported.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        buffer, value = node.args[:2]
        is_recast = buffer.op == "placeholder" and buffer.meta["val"].dtype != value.meta["val"].dtype
        if is_recast and not (str(value.target).startswith(_CASTS) and value.args[0] is buffer):
            return False
    return True


def _replaces_storage(node: Node) -> bool:
    sets_an_argument = str(node.target).startswith("aten.set_.") and node.all_input_nodes[0].op == "placeholder"
    return sets_an_argument or node.target is ASSIGNS_DATA


def export_without_losing_state(
    root: torch.nn.Module, modules: Sequence[torch.nn.Module], export: Callable[[], ExportedProgram]
) -> tuple[ExportedProgram, list[Attribute]]:
    """Run `export`, and refuse a model whose second call would differ from its first by what export has dropped.

    Many models assign an attribute harmlessly, to cache a table or to expose a result. A trace of two calls tells.
    Those attributes are given too.
    """
    first = _Call(root, modules, is_second=False)
    with first.watching():
        exported = export()
    for node in filter(_replaces_storage, exported.graph.nodes):
        origin, rule = origin_of(node, calling_line()), "torch.export drops `set_` and an assignment to `.data`"
        raise TtcError(f"{origin.file}:{origin.line}: {rule}. Use copy_, or assign the buffer itself")
    if first.recast and not _only_casts_buffers(exported):
        rule = "the model gives this buffer values of another dtype, and a program's dtypes are fixed"
        raise TtcError(f"{_spelled(first.recast[0])}: {rule}. Register it in that dtype, {_ALTERNATIVE}")
    if first.changed:
        second = _Call(root, modules, is_second=True)
        with second.watching():
            both = export()
        if second.changed or not _repeats(exported, both):
            names = ", ".join(map(_spelled, second.changed or first.changed))
            rule = "the model keeps state here from call to call, which torch.export drops"
            advice = "Keep it in a buffer of the module that you compile, or outside the model"
            raise TtcError(f"{names}: {rule}. {advice}, {_ALTERNATIVE}")
    return exported, first.changed
