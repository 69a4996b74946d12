"""Runs PyTorch's own samples of its ops, and judges each: `python -m tests.opinfo [NAME ...]` lists the verdicts."""

import argparse
import random
import re
import warnings
from collections import Counter

import torch
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten

import ttc
from tests.harness import BFLOAT16, EXACT, FLOAT32, MATRIX_UNIT, OPTIONS, assert_close

DTYPES = (torch.float32, torch.bfloat16, torch.int64, torch.bool)
# The kinds of op, by the aten ops that eager PyTorch calls. Whatever is none of these is held to its dtype's rounding.
_MOVES = re.compile(
    r"_?(unsafe_)?(view|reshape|expand|permute|t|transpose|squeeze|unsqueeze|slice|select|split|unbind|narrow|diagonal"
    r"|as_strided|unfold|alias|detach|clone|cat|stack|flip|roll|repeat|gather|index|index_select|take|tril|triu|where"
    r"|masked_fill|constant_pad_nd|abs|neg|relu|maximum|minimum|max|min|amax|amin|sort|topk|floor|ceil|trunc|round)"
    r"(_copy|_scatter|_with_sizes)?"
)
_IN_BFLOAT16 = re.compile(r".*(attention|embedding|avg_pool[12]d).*")  # docs/usage.md, "Numerics".
_ON_THE_MATRIX_UNIT = re.compile(r".*(mm|mv|dot|linear|convolution|_norm|dist|upsample|pool|grid_sampler|col2im).*")
DEVICE, FALLBACK, REFUSED, UNTRACED, WRONG, CRASH = (
    "on the device",
    "falls back",
    "refused",
    "untraced",
    "wrong",
    "crash",
)

# Dynamo cannot trace the seeding around the random ops.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


class _Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops.append(op)
        return op(*args, **kwargs or {})


def samples(info, dtype, count):
    if dtype not in info.supported_dtypes("cpu"):
        return []
    torch.manual_seed(0)
    every = list(info.sample_inputs("cpu", dtype))
    return random.Random(info.full_name).sample(every, min(count, len(every)))


def _function(info, sample):
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    slots = [index for index, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
    others = [None if index in slots else leaf for index, leaf in enumerate(leaves)]
    op = getattr(info.op, "__wrapped__", info.op)

    def function(*tensors):
        filled = list(others)
        for slot, tensor in zip(slots, tensors, strict=True):
            filled[slot] = tensor
        first, args, kwargs = tree_unflatten(filled, structure)
        return op(first, *args, **kwargs)

    return function, [leaves[slot] for slot in slots]


def _copies(tensors):
    """With their storages, which some ops read beyond the view."""
    return [x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride()) for x in tensors]


def _widened(function, tensors, want):
    """Eager's result from wider floats, where its own steps lose more than the device does."""
    wider = {torch.bfloat16: torch.float32, torch.float32: torch.float64}
    wide = function(*(x.to(wider.get(x.dtype, x.dtype)) for x in _copies(tensors)))
    return tree_map(lambda a, b: a.to(b.dtype) if torch.is_tensor(b) else b, wide, want)


def _as_dense_reals(x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.to_dense()


def tolerance_for(name, ops, tensors):
    """The bound for the op `name`, which calls these aten ops, with these operands and results."""
    names = {op.overloadpacket.__name__.rstrip("_") for op in ops}
    if all(map(_MOVES.fullmatch, names)):
        return EXACT
    if any(x.dtype in (torch.bfloat16, torch.float16) for x in tensors) or any(map(_IN_BFLOAT16.fullmatch, names)):
        return BFLOAT16
    is_norm = name.endswith("rms_norm")  # On the CPU, eager PyTorch spells it out.
    return MATRIX_UNIT if is_norm or any(map(_ON_THE_MATRIX_UNIT.fullmatch, names)) else FLOAT32


def _mismatch(got, want, tolerance):
    """How the results differ, or None if they agree."""
    got, want = tree_map_only(torch.Tensor, _as_dense_reals, (got, want))
    try:
        assert_close(got, want, tolerance)
    except AssertionError as error:
        return str(error).partition("\n")[0] or "they differ"
    return None


def _same_up_to_ties(name, got, want, sample):
    """Which of several equal elements these ops name is left open, so the index only has to name such an element."""
    if (
        name not in ("sort", "topk", "kthvalue", "median")
        or len(tree_leaves(want)) != 2
        or _mismatch(got[0], want[0], EXACT)
    ):
        return False
    x = sample.input
    for dim in range(x.dim()):
        values, index = (y if y.dim() == x.dim() else y.unsqueeze(dim) for y in got)
        fits = all(a <= b for a, b in zip(index.shape, x.shape, strict=True)) and index.max() < x.shape[dim]
        if fits and torch.equal(x.gather(dim, index), values):
            return True
    return False


def judge(info, sample):
    """The verdict, its reason, and whether eager calls only Core ATen ops."""
    function, tensors = _function(info, sample)
    try:
        inputs = _copies(tensors)
        with _Calls() as calls:
            want = function(*inputs)
    except Exception:
        return None
    is_core = bool(calls.ops) and all(torch.Tag.core in op.tags for op in calls.ops)
    draws = any(torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op.name() for op in calls.ops)
    torch._dynamo.reset()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            got = torch.compile(function, backend="ttc", fullgraph=True, options=OPTIONS | {"fallback": "warn"})(
                *_copies(tensors)
            )
        except ttc.TtcError as error:
            return (REFUSED if "does not fit int32" in str(error) else CRASH), str(error), is_core
        except Exception as error:
            return (CRASH if _traces(function, tensors) else UNTRACED), repr(error), is_core
    if draws or "empty" in info.name:  # Their values are not fixed.
        got, want = tree_map_only(torch.Tensor, torch.zeros_like, (got, want))
    tolerance = tolerance_for(info.name, calls.ops, filter(torch.is_tensor, tree_leaves((tensors, want))))
    right = not _mismatch(got, want, tolerance) or _same_up_to_ties(info.name, got, want, sample)
    if not right and (mismatch := _mismatch(got, _widened(function, tensors, want), tolerance)):
        return WRONG, f"{mismatch}, against {tolerance}, for {sample}: {got}, not {want}", is_core
    reasons = [str(warning.message) for warning in seen if warning.category is ttc.FallbackWarning]
    return (FALLBACK, reasons[0], is_core) if reasons else (DEVICE, "", is_core)


def _traces(function, tensors):
    """Whether PyTorch can compile it at all, with no backend of ours."""
    torch._dynamo.reset()
    try:
        torch.compile(function, backend="aot_eager", fullgraph=True)(*_copies(tensors))
    except Exception:
        return False
    return True


@torch.no_grad()
def verdicts(info, count):
    for dtype in DTYPES:
        for sample in samples(info, dtype, count):
            if verdict := judge(info, sample):
                yield dtype, *verdict


def line(name, dtype, verdict, reason, is_core):
    return f"{verdict} | {'core' * is_core} {name} {dtype} | {' '.join(reason.split())[:900]}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--samples", type=int, default=3, help="for each op and dtype")
    parser.add_argument("--start", type=int, default=0, help="the position of the first op")
    parser.add_argument("--device", default="emulated")
    args = parser.parse_args()
    OPTIONS["device"], totals = args.device, Counter()
    for info in (info for info in op_db[args.start :] if not args.names or info.name in args.names):
        for dtype, verdict, reason, is_core in verdicts(info, args.samples):
            totals[verdict, is_core] += 1
            print(line(info.full_name, dtype, verdict, reason, is_core), flush=True)
    print(totals)
