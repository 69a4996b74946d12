"""`ttc.compile` and `ttc.load`: programs that are compiled ahead of time, for inference on inputs of fixed shapes."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn, cast

import torch
from torch.fx import GraphModule

from ttc.capture.aot import Runner, capture, mutated_arguments
from ttc.capture.export import Exported
from ttc.capture.imported import NotImportable
from ttc.capture.origins import calling_line, origin_of
from ttc.capture.private import FakeTensorMode, TracingContext, compile_lock, pytree, storage_id, tracing
from ttc.capture.registry import compile_again_if_postponed
from ttc.capture.shapes import Sizes
from ttc.driver.compiler import CompiledGraph, build
from ttc.driver.fallback import FallbackPolicy
from ttc.driver.options import Options
from ttc.driver.report import Report
from ttc.driver.specializations import Specializations
from ttc.errors import OptionError, TtcError, printable
from ttc.installed import load_plugins
from ttc.passes.aten.keep_on_host import require_matches
from ttc.progress import stage
from ttc.runtime.device_tensor import on_host, stays_on_device
from ttc.runtime.devices import Device, is_card, open_device
from ttc.runtime.interrupts import INTERRUPTS
from ttc.runtime.lock import LOCK
from ttc.runtime.modules import to_device
from ttc.shipping.nesting import describe, structure_of
from ttc.shipping.snapshot import Snapshot, take_snapshot, write_back

log = logging.getLogger("ttc")

Signature = tuple[torch.dtype, torch.Size] | str

_TENSOR_SIGNATURE: Callable[[torch.Tensor], Signature] = attrgetter("dtype", "shape")


def _signature(value: Any) -> Signature:
    """What of an argument must stay the same from call to call: a tensor's dtype and shape, or any other value."""
    return _TENSOR_SIGNATURE(value) if isinstance(value, torch.Tensor) else repr(value)


def _describe(signature: Signature) -> str:
    return signature if isinstance(signature, str) else f"a {signature[0]} tensor of shape {list(signature[1])}"


def _with_stride(value: Any, stride: tuple[int, ...] | None) -> Any:
    """Give an input its example's strides, since the graph's views hold only for those."""
    if stride is None or value.stride() == stride:
        return value
    return value.new_empty_strided(value.shape, stride).copy_(value)


def _refuse(error: NotImportable) -> Runner:
    advice = 'torch.compile(backend="ttc") can run this graph in PyTorch'
    raise TtcError(f"{origin_of(error.node, calling_line())}: {error.reason}. {advice}") from None


class _Traced:
    """A model that PyTorch has traced. AOTAutograd writes its mutations back."""

    def __init__(
        self, model: Callable[..., Any], example_inputs: tuple[Any, ...], options: Options, device: Device
    ) -> None:
        self._options, self._device = options, device
        self._exported = exported = Exported(model, example_inputs)
        self.names, self.inputs, self.output_structure = exported.paths, exported.inputs, exported.output_structure
        names, examples = dict(enumerate(self.names)), [*self.weights(), *self.inputs]
        with torch.no_grad(), tracing(TracingContext(FakeTensorMode(shape_env=exported.shape_env))):
            try:
                self.run = capture(exported.graph, examples, lambda _: names, self._compile, ignore_shape_env=True)
            except NotImportable as error:
                _refuse(error)
        self._on_device = Specializations.on_device((*self.weights(), *pytree.tree_leaves(example_inputs)))

    def weights(self) -> list[torch.Tensor]:
        return self._exported.weights

    def is_current(self) -> bool:
        is_current = self._exported.is_current()
        if not is_current and self._exported.switched_mode():
            raise TtcError("the model has switched between train() and eval() since it was compiled; compile again")
        return is_current

    def again(self) -> _Traced:
        """A trace of the model as it is now."""
        exported = self._exported
        if exported.names_other_modules():
            raise TtcError("a module has changed, and the compiled function now names another one; compile again")
        log.info("ttc: the model has changed, so it is traced again")
        positions = enumerate(self.inputs, len(self.names))
        inputs = [to_device(on_host(x)) if position in self._on_device else x for position, x in positions]
        examples = pytree.tree_unflatten(inputs, exported.input_structure)
        return _Traced(exported.model, examples, self._options, self._device)

    def _compile(self, graph: GraphModule, weight_names: Mapping[int, str]) -> Runner:
        policy = FallbackPolicy(self._options.fallback)
        compile = partial(CompiledGraph, options=self._options, device=self._device, policy=policy)
        self.mutated = mutated_arguments()
        self._functional = graph.graph
        self._specializations = Specializations(graph, weight_names, calling_line(), compile, _refuse)
        return self._specializations

    def graph(self) -> CompiledGraph:
        return cast(CompiledGraph, self._specializations.get(Sizes(), self._on_device))

    def release(self) -> None:
        """Free the device's memory now. PyTorch's wrappers hold the graphs in cycles until the next collection."""
        self._specializations.get.cache_clear()

    def takes(self, structure: pytree.TreeSpec) -> bool:
        return bool(structure == self._exported.input_structure)

    def snapshot(self) -> Snapshot:
        return take_snapshot(self._exported, self._functional, self.graph().imported)


class _Loaded:
    """A model from a folder. It owns its weights."""

    def __init__(self, snapshot: Snapshot, options: Options, device: Device) -> None:
        self._on_device = snapshot.on_device
        pairs = enumerate(snapshot.tensors.items())
        tensors = {name: to_device(x) if position in self._on_device else x for position, (name, x) in pairs}
        self._snapshot = snapshot = replace(snapshot, tensors=tensors)
        self.names, self.inputs, self.mutated = list(tensors), snapshot.inputs, set(snapshot.updated)
        self._input_structure, self.output_structure = map(structure_of, (snapshot.input_tree, snapshot.output_tree))
        self._graph = CompiledGraph(snapshot.imported(), options, device, FallbackPolicy(options.fallback))

    def weights(self) -> list[torch.Tensor]:
        return list(self._snapshot.tensors.values())

    def run(self, *args: Any) -> list[Any]:
        placed = list(args)
        for position in self._on_device:
            if not stays_on_device(args[position]):
                placed[position] = to_device(on_host(args[position]).detach())
        return write_back(self._snapshot, args, self._graph(placed))

    def graph(self) -> CompiledGraph:
        return self._graph

    def takes(self, structure: pytree.TreeSpec) -> bool:
        """Whether inputs are nested like the examples, in either the model's own classes or their stand-ins."""
        return bool(structure == self._input_structure or describe(structure) == self._snapshot.input_tree)

    def snapshot(self) -> Snapshot:
        return self._snapshot


class Program:
    """A compiled model. Call it as the model; it reads the model's current weights, and follows its other changes."""

    def __init__(self, model: _Traced | _Loaded, options: Options, device: Device) -> None:
        self._options, self._device = options, device
        self._adopt(model)

    def _adopt(self, model: _Traced | _Loaded) -> None:
        self._model, self._graph = model, model.graph()
        self._labels = [f"the weight {printable(name)}" for name in model.names]
        self._labels += (f"input {position}" for position in range(len(model.inputs)))
        self._signatures = list(map(_signature, [*model.weights(), *model.inputs]))
        self._strides = [x.stride() if isinstance(x, torch.Tensor) else None for x in model.inputs]
        if isinstance(model, _Traced):
            self._release = weakref.finalize(self, model.release)
            self._release.atexit = False  # At exit, the runtime drops everything on the device itself.

    @contextmanager
    def _following_the_model(self) -> Iterator[None]:
        """Hold the device, with a trace that is true of the model as it is now."""
        with LOCK:
            if isinstance(self._model, _Loaded) or self._model.is_current():
                yield
                return
        with compile_lock, LOCK:
            if not self._model.is_current():  # Another thread may have been first.
                weights = zip(self._model.weights(), self._signatures, strict=False)
                self._compare([_signature(x) if torch.is_tensor(x) else expected for x, expected in weights])
                release = self._release
                self._adopt(self._model.again())
                release()
            yield

    def _compare(self, signatures: Sequence[Signature]) -> None:
        for label, found, expected in zip(self._labels, signatures, self._signatures, strict=False):
            if found != expected:
                raise TtcError(
                    f"{label} was compiled as {_describe(expected)}, but is {_describe(found)}; compile again"
                )

    def _check(self, args: Sequence[Any]) -> None:
        """Refuse weights and inputs that the program was not compiled for."""
        weights = len(self._labels) - len(self._strides)
        self._compare([*map(_TENSOR_SIGNATURE, args[:weights]), *map(_signature, args[weights:])])
        for changed in self._model.mutated:
            for other, arg in enumerate(args):
                if other != changed and isinstance(arg, torch.Tensor) and storage_id(arg) == storage_id(args[changed]):
                    pair = f"{self._labels[changed]}, which shares its storage with {self._labels[other]}"
                    raise TtcError(f"the model changes {pair}; pass a clone, or use torch.compile")

    def __call__(self, *inputs: Any) -> Any:
        with self._following_the_model(), torch.no_grad(), INTERRUPTS:
            return self._run(inputs)

    def __copy__(self) -> Program:
        return self

    def __reduce__(self) -> NoReturn:
        advice = "Use program.save(folder) and ttc.load(folder)"
        raise TtcError(f"a Program holds a device, so it cannot be pickled or deep-copied. {advice}")

    def _run(self, inputs: tuple[Any, ...]) -> Any:
        leaves, structure = pytree.tree_flatten(inputs)
        if not self._model.takes(structure):
            raise TtcError("the inputs are not nested like the examples, with keys in the same order; compile again")
        weights = self._model.weights()
        given = weights + leaves
        self._check(given)
        args = weights + list(map(_with_stride, leaves, self._strides))
        outputs = self._model.run(*args)
        for changed in self._model.mutated:
            if args[changed] is not given[changed]:
                given[changed].copy_(args[changed])
        return pytree.tree_unflatten(outputs, self._model.output_structure)

    def ir(self, dialect: str) -> str:
        """The program as imported, "aten", or as emitted, "tt". `ttc-opt` reads both."""
        if dialect not in ("aten", "tt"):
            raise OptionError(f"the dialect must be 'aten' or 'tt', not {dialect!r}")
        return self._graph.compiled.aten if dialect == "aten" else self._graph.compiled.tt

    @property
    def source(self) -> str:
        """The emitted Python, which is what runs."""
        return self._graph.compiled.source.text

    @property
    def report(self) -> Report:
        return self._graph.compiled.report

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the program and its current weights to a folder that is new, empty or holds an earlier program."""
        from ttc.shipping.folder import write_folder

        with self._following_the_model():
            self._check([*self._model.weights(), *self._model.inputs])
            snapshot, compiled = self._model.snapshot(), self._graph.compiled
            if snapshot.on_device:
                compiled = build(snapshot.with_host_inputs().imported(), self._options, self._device).compiled
            options = replace(self._options, chips=self._device.target.chips)
            write_folder(folder, snapshot, options, compiled.source.text)


def compile(model: Callable[..., Any], example_inputs: tuple[Any, ...], **options: Any) -> Program:
    """Compile a module or function for inputs like the examples. docs/usage.md lists the options."""
    if not callable(model):
        raise TtcError(f"ttc.compile needs a module or a function, not a {type(model).__name__}")
    if not isinstance(example_inputs, tuple):
        raise TtcError(f"example_inputs must be a tuple such as (x,), not a {type(example_inputs).__name__}")
    parsed = Options.parse(options)
    load_plugins()
    with compile_lock, LOCK, stage("tracing the model"):  # Tracing patches PyTorch, and the model too.
        device = open_device(parsed.device, parsed.target, parsed.chips)
        program = Program(_Traced(model, example_inputs, parsed, device), parsed, device)
    compile_again_if_postponed()  # The model may have imported a plug-in while it was traced.
    require_matches(program._graph.imported.module, parsed.keep_on_host)
    return program


def load(folder: str | os.PathLike[str], **options: Any) -> Program:
    """Compile a saved program again, with the options that it had unless they are given. It runs no code from there."""
    from ttc.shipping.folder import read_folder

    given = Options.parse(options)
    load_plugins()
    with LOCK, stage("loading the program"):
        snapshot, saved = read_folder(folder)
        require_matches(snapshot.module, given.keep_on_host)
        if is_card(given.device):  # A card is its own target.
            saved["target"] = None
        if not isinstance(given.device, str):  # An open device has its own count of chips, which 1 accepts.
            saved["chips"] = 1
        parsed = Options.parse(saved | options)
        device = open_device(parsed.device, parsed.target, parsed.chips)
        return Program(_Loaded(snapshot, parsed, device), parsed, device)
