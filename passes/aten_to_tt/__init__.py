"""convert-aten-to-tt: each aten op is computed once on the host, lowered to tt ops, or marked as a fallback."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import is_side_effect_free, is_speculatable

from ttc.dialects import aten, tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.control import is_in_region
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_complex, is_float, is_number, shape_of
from ttc.errors import OptionError
from ttc.passes.analysis.angles import ops_of_angles
from ttc.passes.aten_to_tt import (  # noqa: F401 - importing a family registers its lowerings.
    attention,
    batch_norm,
    clipped_gradients,
    convolution,
    creation,
    elementwise,
    experts,
    fourier,
    gradients,
    group_norm,
    histogram,
    indexing,
    logic,
    loss,
    matmul,
    movement,
    normalization,
    pooling,
    powers,
    reduction,
    resizing,
    sampling,
    sorting,
    training,
    updates,
    window_gradients,
)
from ttc.passes.aten_to_tt.complex_numbers import COMPLEX_LOWERINGS
from ttc.passes.aten_to_tt.edges import close_edges, open_edges
from ttc.passes.aten_to_tt.lowering import LIBRARY_LOWERINGS, LOWERINGS, PLUGIN_LOWERINGS, Lowering, Number
from ttc.passes.aten_to_tt.narrow_integers import check_narrow_integers, narrowed_operand, narrowed_result
from ttc.passes.aten_to_tt.pairs import Pair, download_pair, upload_pair
from ttc.passes.aten_to_tt.transfers import FOREIGN_DTYPES, Unsupported
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import rewrite

PRECISIONS = ("keep", "bfloat16", "bfloat8", "bfloat4")

# With nothing to write, these give their first operand.
_UPDATES = ("aten.index_put", "aten.scatter", "aten.slice_scatter")


def _check_dtypes(op: aten.AtenOp) -> None:
    """Refuse an op that PyTorch computes in a dtype wider than the device's."""
    results = [dtype_of(value) for value in op.results]
    # A float64 operand may be rounded on upload where PyTorch would round it too.
    given = [dtype_of(value) for value in op.operands if not is_number(value)]
    rounds = all(is_float(dtype) or is_complex(dtype) for dtype in results)
    wide = [dtype for dtype in given if dtype in FOREIGN_DTYPES and not (rounds and dtype == "f64")]
    wide += [dtype for dtype in results if dtype == "complex<f64>"]
    if op.name == "aten._to_copy" and not wide and (results != ["f64"] or given[0] in ("f32", "bf16", "i1")):
        return  # The device can hold the values, and the download gives them their dtype.
    for dtype in (*results, *wide):
        if dtype in FOREIGN_DTYPES:
            raise Unsupported(f"the device does not compute in {TORCH_DTYPES[dtype]}")


def _has_complex_numbers(op: aten.AtenOp) -> bool:
    return any(is_complex(dtype_of(x)) for x in (*op.operands, *op.results))


def _device_argument(b: Lowering, takes_pairs: bool, leaf: Any) -> Any:
    """An aten op's argument as its lowering gets it. Only a lowering of complex numbers `takes_pairs`."""
    if takes_pairs and isinstance(leaf, SSAValue) and is_complex(dtype_of(leaf)):
        return upload_pair(b, leaf)
    held = leaf
    if isinstance(leaf, SSAValue):
        held = Number(leaf) if is_number(leaf) else b.upload(leaf)
    return narrowed_operand(b, leaf, held)


def _host_result(b: Lowering, value: SSAValue | Pair | None, result: SSAValue) -> SSAValue | None:
    """The torch tensor that replaces the aten op's `result`, from the `value` that its lowering gave."""
    shape, dtype = shape_of(result), dtype_of(result)
    if not result.uses:
        return None
    if 0 in shape:
        return b.empty(shape, dtype)
    if value is None:
        raise Unsupported("ttnn gives only the first of its results")
    if isinstance(value, Pair):
        return download_pair(b, value, shape)
    return b.download(narrowed_result(b, value, dtype), shape, dtype)


def _is_guarded(op: aten.AtenOp) -> bool:
    """Whether the op may fail, and so has to stay in the branch or the loop that decides if it runs."""
    return is_in_region(op) and not is_speculatable(op)


def _fold_empty_operands(b: Lowering, op: aten.AtenOp) -> Sequence[SSAValue] | None:
    """ttnn has no empty tensors. They hold no values, so an op of those and of constants is a constant."""
    if not (empty := [x for x in op.operands if 0 in shape_of(x)]) or not is_side_effect_free(op):
        return None
    if op.name.startswith(_UPDATES):
        return op.operands[:1]
    if not all(x in empty or is_host_constant(x) for x in op.operands) or _is_guarded(op):
        return None
    constant = b.add(op.clone({x: b.empty(shape_of(x), dtype_of(x)) for x in empty}))
    constant.attributes[aten.ONCE] = UnitAttr()
    return constant.results


def _call_lowering(b: Lowering, lowering: Callable[..., Any], op: aten.AtenOp) -> Sequence[SSAValue | None]:
    _check_dtypes(op)
    check_narrow_integers(op)
    on_device = partial(_device_argument, b, lowering is COMPLEX_LOWERINGS.get(op.overload))
    if isinstance(op, aten.OpaqueOp):
        args, kwargs = map_leaves(on_device, [op.args, op.kwargs])
    else:
        args, kwargs = map_leaves(on_device, list(op.arguments.values())), ()
    values = lowering(b, *args, **dict(kwargs))
    values = [values] if isinstance(values, SSAValue | Pair) else values
    if not isinstance(values, Sequence) or len(values) != len(op.results):
        raise TypeError(f"its lowering must return {len(op.results)} of the builder's values")
    return [_host_result(b, value, result) for value, result in zip(values, op.results, strict=True)]


def _lower(b: Lowering, op: aten.AtenOp) -> Sequence[SSAValue | None]:
    """The op's results, by a plug-in's lowering if there is one that accepts it, and else by ttc's own."""
    if is_side_effect_free(op) and all(0 in shape_of(result) for result in op.results):
        return [_host_result(b, None, result) for result in op.results]
    if constant := _fold_empty_operands(b, op):
        return constant
    name = op.target if isinstance(op, aten.OpaqueOp) else op.name
    own = LIBRARY_LOWERINGS.get(name) or LOWERINGS.get(op.overload)
    missing = f"ttc has no lowering for {name}"
    if _has_complex_numbers(op):
        own, missing = COMPLEX_LOWERINGS.get(op.overload), f"{missing} of complex numbers"
    if added := PLUGIN_LOWERINGS.get(name if name.count(".") == 2 else f"{name}.default"):
        try:
            return _call_lowering(b, added, op)
        except Unsupported:
            if own is None:
                raise
            b.discard()
    if own is None:
        raise Unsupported(missing)
    return _call_lowering(b, own, op)


def _runs_once(op: aten.AtenOp) -> bool:
    return is_side_effect_free(op) and all(map(is_host_constant, op.operands)) and not _is_guarded(op)


@dataclass(frozen=True)
class ConvertAtenToTt(ModulePass):
    """Lower each aten op to tt ops, or mark it `once` or `fallback`."""

    name = "convert-aten-to-tt"

    target: str | None = None  # By default the module's own, or Wormhole.
    precision: str = "keep"

    def convert(self, angles: set[Operation], outer: Builder, op: Operation) -> Sequence[SSAValue | None] | None:
        if not isinstance(op, aten.AtenOp) or op.attributes.keys() & {aten.ONCE, aten.FALLBACK}:
            return None
        if _runs_once(op):
            op.attributes[aten.ONCE] = UnitAttr()
            return None
        b = Lowering(op, outer.target, "keep" if op in angles else self.precision)
        b.ops = outer.ops  # The rule driver inserts or discards what its own builder holds.
        try:
            results = _lower(b, op)
        except Unsupported as reason:
            op.attributes[aten.FALLBACK] = StringAttr(str(reason))
            return None
        if self.precision == "keep" and b.narrows(dtype_of(op.results[0])):
            for new in b.ops:
                if isinstance(new, tt.TtOp) and not isinstance(new, tt.FromTorchOp | tt.ToTorchOp):
                    new.attributes[tt.ROUNDED] = UnitAttr()
        return results

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for name, value, choices in (("target", self.target, tt.TARGETS), ("precision", self.precision, PRECISIONS)):
            if value is not None and value not in choices:
                raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value}")
        current = tt.target_of(op)
        tt.set_target(op, current if self.target in (None, current.name) else tt.TARGETS[str(self.target)])
        angles = ops_of_angles(op)
        uploads = open_edges(op, self.precision)
        rewrite(ctx, op, partial(self.convert, angles), repeat=False)
        close_edges(op, uploads)
