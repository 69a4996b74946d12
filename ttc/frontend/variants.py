"""A model that is compiled for one set of inputs: from a trace, or from a saved folder. A program has one or more."""

from __future__ import annotations

import logging
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch.fx import GraphModule

from ttc.capture.aot import Runner, capture, mutated_arguments
from ttc.capture.export import Exported, Inputs
from ttc.capture.imported import Imported, NotImportable, Placement
from ttc.capture.importer import import_graph
from ttc.capture.origins import calling_line, origin_of
from ttc.capture.private import FakeTensorMode, TracingContext, pytree, storage_id, tracing
from ttc.capture.shapes import Sizes
from ttc.dialects.forms import Role
from ttc.driver.compiler import CompiledGraph
from ttc.driver.fallback import FallbackPolicy
from ttc.driver.options import Options
from ttc.driver.specializations import Specializations
from ttc.errors import TtcError, printable
from ttc.frontend.signatures import Signature, in_words, signature, tensor_signature
from ttc.runtime.device_tensor import on_host, stays_on_device
from ttc.runtime.devices import Device, open_device
from ttc.runtime.modules import move_tensor
from ttc.shipping.nesting import describe, structure_of
from ttc.shipping.snapshot import Snapshot, take_snapshot, write_back

log = logging.getLogger("ttc")


@dataclass(frozen=True)
class Compiler:
    """What the variants of one program are compiled with. They share a policy, so that a fallback warns once."""

    options: Options
    device: Device
    policy: FallbackPolicy

    @classmethod
    def open(cls, options: Options) -> Compiler:
        device = open_device(options.device, options.target, options.chips)
        return cls(options, device, FallbackPolicy(options.fallback))

    def __call__(self, imported: Imported) -> CompiledGraph:
        return CompiledGraph(imported, self.options, self.device, self.policy)


def _with_stride(value: Any, stride: tuple[int, ...] | None) -> Any:
    """Give an input its example's strides, since the graph's views hold only for those."""
    if stride is None or value.stride() == stride:
        return value
    return value.new_empty_strided(value.shape, stride).copy_(value)


def _input_labels(example: Inputs) -> list[str]:
    labels = [f"input {position}" for position in range(len(pytree.tree_leaves(example.args)))]
    for name, value in example.kwargs.items():
        labels += (printable(f"the input {name}{pytree.keystr(x)}") for x, _ in pytree.tree_leaves_with_path(value))
    return labels


class Variant(ABC):
    """Its arguments are the weights, and then the flat inputs."""

    graph: CompiledGraph
    mutated: set[int]  # The positions of the arguments that the model changes.
    _run: Callable[..., Sequence[Any]]

    def __init__(self, names: Sequence[str], example: Inputs, output_structure: pytree.TreeSpec) -> None:
        self.example, self._output_structure = example, output_structure
        self._inputs, self._input_structure = example.flatten()
        self.labels = [*(f"the weight {printable(name)}" for name in names), *_input_labels(example)]
        self._weight_signatures = list(map(signature, self.weights()))
        self._input_signatures = list(map(signature, self._inputs))
        self._strides = [x.stride() if isinstance(x, torch.Tensor) else None for x in self._inputs]

    @abstractmethod
    def weights(self) -> list[torch.Tensor]: ...

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    def _is_nested_like(self, structure: pytree.TreeSpec) -> bool:
        return bool(structure == self._input_structure)

    def flatten(self, inputs: Inputs) -> list[Any] | None:
        """The flat inputs, if they are nested like the example. Keywords may come in any order."""
        if inputs.kwargs.keys() != self.example.kwargs.keys():
            return None
        leaves, structure = Inputs(inputs.args, {name: inputs.kwargs[name] for name in self.example.kwargs}).flatten()
        return leaves if self._is_nested_like(structure) else None

    def takes(self, leaves: Sequence[Any]) -> bool:
        return list(map(signature, leaves)) == self._input_signatures

    def difference(self, leaves: Sequence[Any]) -> str:
        """How the first of these flat inputs that it does not take differs from the example."""
        return self._first_difference([*self._weight_signatures, *map(signature, leaves)])

    def _first_difference(self, signatures: Sequence[Signature]) -> str:
        all_expected = self._weight_signatures + self._input_signatures
        for label, found, expected in zip(self.labels, signatures, all_expected, strict=False):
            if found != expected:
                return f"{label} was compiled as {in_words(expected)}, but is {in_words(found)}"
        return ""

    def _require_weights(self, signatures: list[Signature]) -> None:
        if signatures != self._weight_signatures:
            raise TtcError(f"{self._first_difference(signatures)}; compile again")

    def _check(self, weights: list[torch.Tensor], leaves: list[Any]) -> None:
        """Refuse weights that it was not compiled for, and an argument that changes along with another."""
        self._require_weights(list(map(tensor_signature, weights)))
        args = weights + leaves
        for changed in self.mutated:
            for other, arg in enumerate(args):
                if other != changed and isinstance(arg, torch.Tensor) and storage_id(arg) == storage_id(args[changed]):
                    pair = f"{self.labels[changed]}, which shares its storage with {self.labels[other]}"
                    raise TtcError(f"the model changes {pair}; pass a clone, or use torch.compile")

    def __call__(self, leaves: list[Any]) -> Any:
        weights = self.weights()
        self._check(weights, leaves)
        given, args = weights + leaves, weights + list(map(_with_stride, leaves, self._strides))
        outputs = self._run(*args)
        for changed in self.mutated:
            if args[changed] is not given[changed]:
                given[changed].copy_(args[changed])
        return pytree.tree_unflatten(outputs, self._output_structure)


def _refuse(error: NotImportable) -> Runner:
    advice = 'torch.compile(backend="ttc") can run this graph in PyTorch'
    raise TtcError(f"{origin_of(error.node, calling_line())}: {error.reason}. {advice}") from None


class Traced(Variant):
    """A model that PyTorch has traced. AOTAutograd writes its mutations back.

    It shares its weights with `others`, which are variants of the same model.
    """

    def __init__(
        self, model: Callable[..., Any], example: Inputs, compiler: Compiler, others: Collection[Variant]
    ) -> None:
        self._compiler = compiler
        self.exported = exported = Exported(model, example, [x for other in others for x in other.weights()])
        super().__init__(exported.paths, exported.example, exported.output_structure)
        # PyTorch's wrappers live in cycles until the next collection, so what they hold must not hold this object.
        made: list[tuple[GraphModule, Mapping[int, str], Specializations, set[int]]] = []

        def compile(graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
            specializations = Specializations(graph, weight_names, calling_line(), compiler, _refuse)
            made.append((graph, weight_names, specializations, mutated_arguments()))
            return specializations

        names, examples = dict(enumerate(exported.paths)), [*self.weights(), *self._inputs]
        with torch.no_grad(), tracing(TracingContext(FakeTensorMode(shape_env=exported.shape_env))):
            try:
                self._run = capture(exported.graph, examples, lambda _: names, compile, ignore_shape_env=True)
            except NotImportable as error:
                _refuse(error)
        ((self._functional, self._weight_names, specializations, self.mutated),) = made
        self._on_device = specializations.placement([*self.weights(), *example.flatten()[0]])
        self.graph = cast(CompiledGraph, specializations.get(Sizes(), self._on_device))
        # This frees the device's memory at once. At exit, the runtime drops everything on the device itself.
        weakref.finalize(self, specializations.get.clear).atexit = False

    def weights(self) -> list[torch.Tensor]:
        return self.exported.weights

    def is_current(self) -> bool:
        is_current = self.exported.is_current()
        if not is_current and self.exported.switched_mode():
            raise TtcError("the model has switched between train() and eval() since it was compiled; compile again")
        return is_current

    def again(self, others: Collection[Variant]) -> Traced:
        """A trace of the model as it is now."""
        weights = zip(self.weights(), self._weight_signatures, strict=True)
        self._require_weights([signature(x) if torch.is_tensor(x) else expected for x, expected in weights])
        if self.exported.names_other_modules():
            raise TtcError("a module has changed, and the compiled function now names another one; compile again")
        log.info("ttc: the model has changed, so it is traced again")
        positions = enumerate(self._inputs, len(self.weights()))
        leaves = [move_tensor(on_host(x)) if position in self._on_device else x for position, x in positions]
        example = Inputs.unflatten(leaves, self._input_structure, list(self.example.kwargs))
        return Traced(self.exported.model, example, self._compiler, others)

    def snapshot(self) -> Snapshot:
        self._check(self.weights(), self._inputs)
        imported = self.graph.imported
        plain = Placement(tuple((position, x) for position, x in self._on_device.forms if x.role == Role.PLAIN))
        if plain != self._on_device:  # A module that `ttc.to_device` has moved is saved as if it had stayed.
            imported = import_graph(self._functional, self._weight_names, plain, Sizes(), calling_line())
        return take_snapshot(self.exported, self._functional.graph, imported)


class Loaded(Variant):
    """A model from a folder. It owns its weights, together with the folder's other variants."""

    def __init__(self, snapshot: Snapshot, compiler: Compiler) -> None:
        self._snapshot, self._on_device = snapshot, snapshot.on_device
        example = Inputs.unflatten(snapshot.inputs, structure_of(snapshot.input_tree), snapshot.keywords)
        super().__init__(list(snapshot.tensors), example, structure_of(snapshot.output_tree))
        self.mutated, self.graph = set(snapshot.updated), compiler(snapshot.imported())

    def weights(self) -> list[torch.Tensor]:
        return list(self._snapshot.tensors.values())

    def _run(self, *args: Any) -> list[Any]:
        placed = list(args)
        for position in self._on_device:
            if not stays_on_device(args[position]):
                placed[position] = move_tensor(on_host(args[position]).detach())
        return write_back(self._snapshot, args, self.graph(placed))

    def _is_nested_like(self, structure: pytree.TreeSpec) -> bool:
        """In either the model's own classes or their stand-ins."""
        return super()._is_nested_like(structure) or describe(structure) == self._snapshot.input_tree

    def snapshot(self) -> Snapshot:
        return self._snapshot


def load_variants(snapshots: Sequence[Snapshot], compiler: Compiler) -> list[Variant]:
    """A variant for each snapshot. A buffer that stays on the device is moved there once for all of them."""
    staying = {id(x): x for s in snapshots for position, x in enumerate(s.tensors.values()) if position in s.on_device}
    moved = {key: move_tensor(x) for key, x in staying.items()}
    placed = (replace(s, tensors={name: moved.get(id(x), x) for name, x in s.tensors.items()}) for s in snapshots)
    return [Loaded(snapshot, compiler) for snapshot in placed]
