"""Reads the model and the example inputs that `ttc.compile` is given, in each of their forms."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from torch.export import ExportedProgram

from ttc.capture.export import Inputs, module_of
from ttc.errors import TtcError


def _is_pair(value: object) -> bool:
    return (
        isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], tuple) and isinstance(value[1], Mapping)
    )


def _keywords(kwargs: object) -> dict[str, Any]:
    if not isinstance(kwargs, Mapping) or not all(isinstance(name, str) for name in kwargs):
        raise TtcError(
            f'kwargs must map names to inputs, as in {{"mask": mask}}, and this {type(kwargs).__name__} does not'
        )
    return dict(kwargs)


def _another(entry: Any, first: Inputs) -> Inputs:
    """One entry of `more_inputs`. What it leaves out is as in the first example."""
    if isinstance(entry, Mapping):
        args, kwargs = first.args, entry
    elif _is_pair(entry) and _is_pair(entry[0]) == _is_pair(first.args):  # A model may itself take such a pair.
        args, kwargs = entry
    elif isinstance(entry, tuple):
        args, kwargs = entry, {}
    else:
        forms = "a tuple such as (x,), a dictionary of keyword inputs, or a pair of both"
        raise TtcError(f"each entry of more_inputs must be {forms}, not a {type(entry).__name__}")
    return Inputs(args, first.kwargs | _keywords(kwargs))


def read_examples(model: Any, args: Any, kwargs: Any, more_inputs: Any) -> tuple[Callable[..., Any], list[Inputs]]:
    """What to trace, and each set of inputs to trace it with."""
    if isinstance(model, ExportedProgram):
        held_args, held_kwargs = model.example_inputs or (None, None)
        args = held_args if args is None else args
        kwargs = held_kwargs if kwargs is None else kwargs
        model = module_of(model)
    if not callable(model):
        found = f"not a {type(model).__name__}"
        if isinstance(model, str | os.PathLike):
            found += ". Read a .pt2 file with torch.export.load, and a saved folder with ttc.load"
        raise TtcError(f"ttc.compile needs a module, a function or an ExportedProgram, {found}")
    if args is None and kwargs is None:
        raise TtcError("ttc.compile needs example inputs, as in ttc.compile(model, (x,)), or keywords in kwargs=")
    if not isinstance(args, tuple | None):
        hint = ". Pass keyword inputs as kwargs=" if isinstance(args, Mapping) else ""
        raise TtcError(f"example_inputs must be a tuple such as (x,), not a {type(args).__name__}{hint}")
    if not isinstance(more_inputs, list | tuple):
        raise TtcError(f"more_inputs must be a list such as [(x,), (y,)], not a {type(more_inputs).__name__}")
    first = Inputs(args or (), {} if kwargs is None else _keywords(kwargs))
    return model, [first, *(_another(entry, first) for entry in more_inputs)]
