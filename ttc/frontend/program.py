"""`ttc.compile` and `ttc.load`: programs that are compiled ahead of time, for inference on inputs of fixed shapes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch.export import ExportedProgram

from ttc.capture.export import Inputs
from ttc.capture.private import compile_lock
from ttc.capture.registry import compile_again_if_postponed
from ttc.driver.cache import Compiled
from ttc.driver.compiler import build
from ttc.driver.options import Options
from ttc.driver.report import Report
from ttc.errors import OptionError, TtcError
from ttc.frontend.examples import read_examples
from ttc.frontend.signatures import as_call
from ttc.frontend.variants import Compiler, Loaded, Traced, Variant, load_variants
from ttc.installed import load_plugins
from ttc.passes.aten.keep_on_host import require_matches
from ttc.progress import stage
from ttc.runtime.devices import is_card
from ttc.runtime.interrupts import INTERRUPTS
from ttc.runtime.lock import LOCK
from ttc.shipping.snapshot import standalone_forms


def _find(variants: Sequence[Variant], inputs: Inputs) -> tuple[int, list[Any]] | None:
    """The index of the variant that takes these inputs, and their flat form."""
    for index, variant in enumerate(variants):
        leaves = variant.flatten(inputs)
        if leaves is not None and variant.takes(leaves):
            return index, leaves
    return None


def _refuse_inputs(variants: Sequence[Variant], inputs: Inputs) -> NoReturn:
    differences = [x.difference(leaves) for x in variants if (leaves := x.flatten(inputs)) is not None]
    if not differences:
        problem = "the inputs are not nested like the examples, with the same keywords, and keys in the same order"
    elif len(differences) == 1:
        (problem,) = differences
    else:
        problem = "the program has no such shape"
    remedy = "compile again with these in more_inputs="
    if isinstance(variants[0], Loaded):
        remedy = "have whoever has the model save it with these in more_inputs=, since a folder's shapes are fixed"
    taken = " or ".join(as_call(x.example) for x in variants)
    fit = "Pad the inputs to fit" if differences else "Pass them in that form"
    raise TtcError(f"{problem}. It was given {as_call(inputs)}, and takes {taken}. {fit}, or {remedy}")


class Program:
    """A compiled model. Call it as the model; it reads the model's current weights, and follows its other changes."""

    def __init__(self, variants: list[Variant], compiler: Compiler) -> None:
        self._variants, self._compiler = variants, compiler

    def _is_current(self, index: int) -> bool:
        variant = self._variants[index]
        if not isinstance(variant, Traced) or variant.exported.is_still_current():
            return True
        for other in self._variants:  # The others too must let go of any weight that was replaced.
            if isinstance(other, Traced):
                other.is_current()
        return variant.is_current()

    @contextmanager
    def _following_the_model(self, indices: Sequence[int]) -> Iterator[None]:
        """Hold the device, with these variants true of the model as it is now."""
        with LOCK:
            if all(map(self._is_current, indices)):
                yield
                return
        with compile_lock, LOCK:
            for index in indices:
                self._trace_again(index)
            yield

    def _trace_again(self, index: int) -> None:
        variant = self._variants[index]
        if isinstance(variant, Traced) and not self._is_current(index):  # Another thread may have been first.
            self._variants[index] = variant.again(self._variants)

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        given = Inputs(inputs, kwargs)
        index, leaves = _find(self._variants, given) or _refuse_inputs(self._variants, given)
        with self._following_the_model([index]), torch.no_grad(), INTERRUPTS:
            return self._variants[index](leaves)

    def __copy__(self) -> Program:
        return self

    def __reduce__(self) -> NoReturn:
        advice = "Use program.save(folder) and ttc.load(folder)"
        raise TtcError(f"a Program holds a device, so it cannot be pickled or deep-copied. {advice}")

    @property
    def _compiled(self) -> Compiled:
        """For the first example, which is the one that `ir`, `source` and `report` show."""
        return self._variants[0].graph.compiled

    def ir(self, dialect: str) -> str:
        """The program as imported, "aten", or as emitted, "tt". `ttc-opt` reads both."""
        if dialect not in ("aten", "tt"):
            raise OptionError(f"the dialect must be 'aten' or 'tt', not {dialect!r}")
        return self._compiled.aten if dialect == "aten" else self._compiled.tt

    @property
    def source(self) -> str:
        """The emitted Python, which is what runs."""
        return self._compiled.source.text

    @property
    def report(self) -> Report:
        return self._compiled.report

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the program and its current weights to a folder that is new, empty or holds an earlier program."""
        from ttc.shipping.folder import write_folder

        options, device = self._compiler.options, self._compiler.device
        with self._following_the_model(range(len(self._variants))):
            snapshots = [variant.snapshot() for variant in self._variants]
            alone = []
            for variant, form in zip(self._variants, standalone_forms(snapshots), strict=True):
                is_built = form.module is variant.graph.imported.module
                built = variant.graph if is_built else build(form.imported(), options, device)
                alone.append((form, built.compiled.source))
            write_folder(folder, snapshots, replace(options, chips=device.target.chips), alone)


def compile(
    model: Callable[..., Any] | ExportedProgram,
    example_inputs: tuple[Any, ...] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    more_inputs: Sequence[tuple[Any, ...] | Mapping[str, Any]] = (),
    **options: Any,
) -> Program:
    """Compile a module, a function or an exported program for inputs like the examples.

    `kwargs` has the keyword inputs, and `more_inputs` an example of each other shape. See docs/usage.md for options.
    """
    function, examples = read_examples(model, example_inputs, kwargs, more_inputs)
    parsed = Options.parse(options)
    load_plugins()
    variants: list[Variant] = []
    with compile_lock, LOCK, stage("tracing the model"):  # Tracing patches PyTorch, and the model too.
        compiler = Compiler.open(parsed)
        for example in examples:
            if _find(variants, example) is None:
                variants.append(Traced(function, example, compiler, variants))
    compile_again_if_postponed()  # The model may have imported a plug-in while it was traced.
    require_matches([variant.graph.imported.module for variant in variants], parsed.keep_on_host)
    return Program(variants, compiler)


def load(folder: str | os.PathLike[str], **options: Any) -> Program:
    """Compile a saved program again, with the options that it had unless they are given. It runs no code from there."""
    from ttc.shipping.folder import read_folder

    given = Options.parse(options)
    load_plugins()
    with LOCK, stage("loading the program"):
        snapshots, saved = read_folder(folder)
        require_matches([snapshot.module for snapshot in snapshots], given.keep_on_host)
        if is_card(given.device):  # A card is its own target.
            saved["target"] = None
        if not isinstance(given.device, str):  # An open device has its own count of chips, which 1 accepts.
            saved["chips"] = 1
        compiler = Compiler.open(Options.parse(saved | options))
        return Program(load_variants(snapshots, compiler), compiler)
