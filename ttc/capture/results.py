"""Imports a graph's output node: what @forward returns, and how each of the graph's outputs comes from that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue

from ttc.capture.aot import GRADIENT_FORMS, saved, updates
from ttc.capture.builder import Builder
from ttc.capture.imported import Argument, Kept, Returned
from ttc.capture.offsets import storage_offset
from ttc.capture.outputs import Result
from ttc.capture.private import storage_id, tree_leaves
from ttc.dialects.forms import ANY_FORM, Form, Role
from ttc.dialects.tensors import is_number, shape_of


class _Slot(NamedTuple):
    """One result of @forward. Outputs that agree in all of this share it."""

    value: SSAValue
    form: Form | None = None  # If it stays on the device.
    takes_any_form: bool = False  # Whether the passes may choose the form's steps.

    @property
    def attributes(self) -> dict[str, Attribute]:
        attributes = self.form.attributes if self.form else {}
        if self.takes_any_form:
            attributes[ANY_FORM] = UnitAttr()
        return attributes


class ResultImporter:
    """`on_device` has the forms of the arguments that are there, by position. The `absent` nodes give no output."""

    def __init__(
        self,
        output: Node,
        builder: Builder,
        arguments: Mapping[Node, Argument],
        on_device: Mapping[int, Form],
        absent: Collection[Node],
    ) -> None:
        self._builder, self._arguments, self._on_device, self._absent = builder, arguments, on_device, absent
        self._leaves = tree_leaves(output.args[0])
        self._updated, self._saved = updates(output.graph), saved(output.graph)
        self._is_backward = GRADIENT_FORMS in output.meta
        self._kept = self._kept_forms(output.meta.get(GRADIENT_FORMS, {}))
        self._slots: dict[_Slot, int] = {}  # Each with its index.
        self._storages: dict[object, int] = {}  # Numbered as they come.

    def outputs(self) -> list[Any]:
        """As `Imported` has them. This decides the `values` and their `attributes`, so it comes first."""
        return [self._output(position, leaf) for position, leaf in enumerate(self._leaves)]

    def values(self) -> list[SSAValue]:
        return [slot.value for slot in self._slots]

    def attributes(self) -> list[dict[str, Attribute]]:
        return [slot.attributes for slot in self._slots]

    def _index(self, slot: _Slot) -> int:
        return self._slots.setdefault(slot, len(self._slots))

    def _kept_forms(self, of_gradients: Mapping[int, Form]) -> dict[int, Form]:
        """The forms of the outputs that stay on the device, by their positions, but for the arguments' updates."""
        module_is_on_device = any(form.role != Role.PLAIN for form in self._on_device.values())
        passed = Form(Role.PASSED if module_is_on_device else Role.PLAIN)
        kept = {**dict.fromkeys(self._saved, passed), **of_gradients}
        if module_is_on_device and not self._is_backward:
            kept |= dict.fromkeys(self._own_tensors(), passed)
        return kept

    def _own_tensors(self) -> list[int]:
        """The positions of the model's outputs that have a storage to themselves. The host lays the others out."""
        examples = {position: x.meta.get("val") for position, x in enumerate(self._leaves) if isinstance(x, Node)}
        for_others = {*self._saved, *self._updated}
        tensors = {position: x for position, x in examples.items() if torch.is_tensor(x) and position not in for_others}
        given = filter(torch.is_tensor, (node.meta.get("val") for node in self._arguments))
        sharers = Counter(map(storage_id, (*tensors.values(), *given)))
        alone = (position for position, x in tensors.items() if self._fills_storage(x) and sharers[storage_id(x)] == 1)
        return [position for position in alone if not tensors[position].is_complex()]

    def _fills_storage(self, example: torch.Tensor) -> bool:
        """Whether it starts where its storage does, and has neither gaps nor repeats."""
        shape, stride = self._builder.sizes.each(example.shape), self._builder.sizes.each(example.stride())
        is_dense = torch.empty_like(torch.empty_strided(shape, stride, device="meta")).stride() == stride
        return is_dense and str(example.storage_offset()) == "0"  # A comparison would guard on a symbolic offset.

    def _output(self, position: int, leaf: Any) -> Any:
        if not isinstance(leaf, Node):
            return leaf
        if leaf in self._absent:
            return None
        value = self._builder.values[leaf]
        if isinstance(value, SSAValue) and self._updated.get(position) in self._on_device:
            updated = self._updated[position]
            return Returned(self._index(_Slot(value, self._on_device[updated])), Argument(updated))
        if leaf in self._arguments:
            return self._arguments[leaf]
        if not isinstance(value, SSAValue):
            return value
        if is_number(value):
            return Returned(self._index(_Slot(value)))
        if position in self._kept:
            return self._for_device(position, value, leaf.meta["val"])
        return self._for_host(value, leaf)

    def _for_device(self, position: int, value: SSAValue, example: torch.Tensor) -> Kept:
        form = self._kept[position]
        index = self._index(_Slot(value, form, takes_any_form=form.role != Role.TRAINED))
        is_contiguous = position in self._saved or self._is_backward  # A gradient is, since parameters are.
        like = torch.empty(shape_of(value), device="meta") if is_contiguous else example
        return Kept(index, value.type, example.dtype, self._builder.sizes.each(like.stride()), form.role)

    def _for_host(self, value: SSAValue, node: Node) -> Result:
        example = node.meta["val"]
        # A conjugate view has other values than the memory that it shares.
        key = storage_id(example), example.dtype, example.is_conj()
        storage = self._storages.setdefault(key, len(self._storages))
        stride, offset = self._builder.sizes.each(example.stride()), storage_offset(self._builder, node)
        if isinstance(offset, SSAValue):
            offset = Returned(self._index(_Slot(offset)))
        return Result(self._index(_Slot(value)), storage, stride, offset)
