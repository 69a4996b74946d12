"""Compiles one graph for each set of sizes that it meets, and for each choice of arguments that are on the device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ttc.capture.aot import Runner, updates
from ttc.capture.decompositions.views import assumes_offset
from ttc.capture.imported import Imported, NotImportable, Placement
from ttc.capture.importer import import_graph
from ttc.capture.origins import Place, origin_of
from ttc.capture.private import SyntheticBaseAOTInput, storage_id
from ttc.capture.shapes import Sizes, Symbols
from ttc.dialects.forms import Role
from ttc.driver.recompiles import SizeLog, Warned
from ttc.driver.retention import KeptPrograms
from ttc.errors import TtcError
from ttc.runtime.device_tensor import DeviceTensor, refuse_borrowed_storage, stays_on_device

_ON_THE_HOST = {torch.Tensor, torch.nn.Parameter, int}


def _assumed_offsets(graph: GraphModule) -> dict[int, tuple[int, Node]]:
    """For each argument that an `as_strided` reads at a fixed place, its storage offset when traced, and that node.

    Dynamo does not guard on an input's offset, so each call has to check it.
    """
    inputs = (node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder"))
    by_storage = {storage_id(x): (index, x.storage_offset()) for index, x in enumerate(inputs) if torch.is_tensor(x)}
    assumed = {}
    for node in filter(assumes_offset, graph.graph.nodes):
        if found := by_storage.get(storage_id(node.meta["val"])):
            index, offset = found
            if isinstance(offset, int):  # A symbolic offset is read on each call.
                assumed[index] = offset, node
    return assumed


class Specializations:
    """Runs a graph. `compile` makes each version of it, and `refuse` stands in where the graph cannot be imported."""

    def __init__(
        self,
        graph: GraphModule,
        weight_names: Mapping[int, str],
        caller: Place,
        compile: Callable[[Imported], Runner],
        refuse: Callable[[NotImportable], Runner],
        warned: Warned | None = None,
    ) -> None:
        self._graph, self._weight_names, self._caller = graph, weight_names, caller
        self._compile, self._refuse = compile, refuse
        self._symbols = Symbols([node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")])
        given = enumerate(node.meta for node in graph.graph.find_nodes(op="placeholder"))
        # The fake value of each argument that stands for several overlapping inputs, by its position.
        self._bases = {index: x["val"] for index, x in given if isinstance(x.get("desc"), SyntheticBaseAOTInput)}
        self._offsets = _assumed_offsets(graph)
        self._updated = set(updates(graph.graph).values())
        self._log = SizeLog(graph, self._symbols.sources, caller, warned or Warned())
        self.get = KeptPrograms(self._specialize)

    def _specialize(self, sizes: Sizes, placement: Placement) -> Runner:
        self._log.note(sizes)
        try:
            imported = import_graph(self._graph, self._weight_names, placement, sizes, self._caller)
        except NotImportable as error:
            return self._refuse(error)
        return self._compile(imported)

    def placement(self, args: Sequence[Any]) -> Placement:
        """A module's buffer that the graph only reads is a weight to it, so that work on it is done once."""
        if set(map(type, args)) <= _ON_THE_HOST:
            return Placement()
        forms = [(i, x.form(is_updated=i in self._updated)) for i, x in enumerate(args) if stays_on_device(x)]
        kept = [(i, form) for i, form in forms if form.role != Role.BUFFER or i in self._updated]
        return Placement(tuple(kept), tuple(index for index, x in enumerate(args) if x is None))

    def _on_storages(self, args: Sequence[Any], bases: dict[int, DeviceTensor]) -> Any:
        """Run with the host's copy of each of `bases`, viewed as the graph expects it.

        For arguments that overlap, the graph takes their whole storage, but AOTAutograd passes their base tensor.
        """
        flat = list(args)
        for index, base in bases.items():
            flat[index] = base.on_host().as_strided(self._bases[index].shape, self._bases[index].stride())
        results = list(self(flat))
        for position, index in updates(self._graph.graph).items():
            if index in bases:
                results[position] = results[position].as_strided(bases[index].shape, bases[index].stride())
        return results

    def __call__(self, args: Sequence[Any]) -> Any:
        for index in self._bases:
            refuse_borrowed_storage(args[index])
        if bases := {index: args[index] for index in self._bases if isinstance(args[index], DeviceTensor)}:
            return self._on_storages(args, bases)
        for index, (offset, node) in self._offsets.items():
            if args[index] is not None and args[index].storage_offset() != offset:
                rule = f"it was compiled for an input at offset {offset} of its storage. Pass a clone"
                raise TtcError(f"{origin_of(node, self._caller)}: {rule}")
        return self.get(self._symbols.read(args), self.placement(args))(args)
