"""The aten dialect's result-type rules accept what PyTorch gives, eager or traced, and nothing of another size."""

import contextlib
import random
import warnings

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from tests.harness import BFLOAT16, assert_close, compiled
from ttc.dialects import aten
from ttc.dialects.aten.result_types import RULES
from ttc.dialects.literal import Symbol
from ttc.dialects.tensors import TORCH_DTYPES, torch_type
from ttc.passes.aten_to_tt import LOWERINGS

DTYPES = {getattr(torch, name): dtype for dtype, name in TORCH_DTYPES.items()}
DEFAULT_DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
NUMBERS = (True, 2, 2.5, 2j)


def overload_of(op):
    return str(op).removeprefix("aten.").removesuffix(".default")


def is_expressible(x):
    return not torch.is_tensor(x) or (x.dtype in DTYPES and x.layout == torch.strided and x.device.type == "cpu")


def objection(op, args, kwargs, types):
    """What the verifier has against a call whose results have these shapes and dtypes."""
    block, kind = Block(), aten.op(overload_of(op))

    def to_ir(leaf):
        if torch.is_tensor(leaf):
            return block.insert_arg(torch_type(tuple(leaf.shape), DTYPES[leaf.dtype]), len(block.args))
        if isinstance(leaf, torch.dtype | torch.layout | torch.memory_format):
            return Symbol(str(leaf))
        return str(leaf) if isinstance(leaf, torch.device) else leaf

    arguments = kind.bind(*tree_map(to_ir, (args, kwargs)))
    try:
        kind.call(arguments, [torch_type(shape, DTYPES[dtype]) for shape, dtype in types]).verify_()
    except VerifyException as error:
        return str(error)
    return None


class Sweep(TorchDispatchMode):
    """Holds each call that has a rule to eager PyTorch's answer, and to the answer on fake tensors."""

    def __init__(self):
        super().__init__()
        self.calls, self.covered, self.faults = {}, set(), []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if overload_of(op) in RULES and all(map(is_expressible, tree_leaves((args, kwargs)))):
            key = str((op, tree_map_only(torch.Tensor, lambda x: (tuple(x.shape), x.dtype), (args, kwargs))))
            self.calls.setdefault(key, (op, *tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs))))
        return op(*args, **kwargs)

    def judge(self, op, args, kwargs):
        try:
            answers = [op(*args, **kwargs)]
        except Exception:  # The verifier may say what it likes of a call that PyTorch refuses.
            return
        with contextlib.suppress(Exception), FakeTensorMode() as fake:
            fake_args, fake_kwargs = tree_map_only(torch.Tensor, fake.from_tensor, (args, kwargs))
            answers.append(op(*fake_args, **fake_kwargs))
        given = {x.dtype for x in tree_leaves(answers) if torch.is_tensor(x)}  # The two kernels can disagree.
        other_dtype = next(x for x in (torch.int16, torch.float32, torch.int8) if x not in given)
        for results in map(tree_leaves, answers):
            if results and all(torch.is_tensor(x) and is_expressible(x) for x in results):
                self.judge_answer(op, args, kwargs, [(tuple(x.shape), x.dtype) for x in results], other_dtype)

    def judge_answer(self, op, args, kwargs, types, other_dtype):
        self.covered.add(overload_of(op))
        (shape, dtype), *others = types
        is_masked = op is torch.ops.aten.index.Tensor and {torch.bool, torch.uint8} & {
            x.dtype for x in args[1] if x is not None
        }
        faults = [objection(op, args, kwargs, types)]
        for wrong in () if is_masked else (((*shape, 1), dtype), (shape, other_dtype)):
            if not objection(op, args, kwargs, [wrong, *others]):
                faults.append(f"accepts {wrong}")
        for fault in filter(None, faults):
            shown = tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", (args, kwargs))
            self.faults.append(f"{op}{shown} with default {torch.get_default_dtype()}: {fault}")

    def judge_calls(self):
        while self.calls:
            self.judge(*self.calls.popitem()[1])


def run_sample(sweep, info, sample):
    """In inference mode, composite ops such as linear arrive whole. With gradients, their parts and backward ops do."""
    with contextlib.suppress(Exception), torch.inference_mode(), sweep:
        info.op(sample.input, *sample.args, **sample.kwargs)
    with contextlib.suppress(Exception), sweep:
        results = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))
        sum(x.sum() for x in results if torch.is_tensor(x) and x.requires_grad).backward()


def sweep_opinfo():
    from torch.testing._internal.common_methods_invocations import op_db

    sweep = Sweep()
    for info in op_db:
        for dtype in (dtype for dtype in DTYPES if dtype in info.supported_dtypes("cpu")):
            needs_grad = dtype.is_floating_point and info.supports_autograd
            # `sample_inputs` would also inspect the whole call stack each time, which takes minutes in all.
            for sample in info.sample_inputs_func(info, "cpu", dtype, needs_grad):
                run_sample(sweep, info, sample)
        sweep.judge_calls()
    return sweep


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.fixture
def set_default_dtype():
    yield torch.set_default_dtype
    torch.set_default_dtype(torch.float32)


def test_each_lowered_overload_has_a_rule():
    assert sorted(LOWERINGS.keys() - RULES.keys()) == [], "add a rule under dialects/aten/result_types/"
    assert RULES.keys() <= aten.schemas().keys()


@pytest.mark.slow
def test_all_of_pytorchs_samples():
    sweep = sweep_opinfo()
    assert (sweep.faults, len(sweep.covered) > 200) == ([], True)


def operand_choices(kind, dtypes):
    tensors = [torch.ones(shape, dtype=dtype) for dtype in dtypes for shape in ((), (2,))]
    choices = {"Tensor": tensors, "Scalar": NUMBERS, "Operand": [*tensors, *NUMBERS], "str": ["floor"], "int": [1]}
    return [*choices[kind.removesuffix("?")], *([None] if kind.endswith("?") else [])]


@pytest.mark.parametrize("count", [3, pytest.param(400, marks=pytest.mark.slow)])
def test_type_promotion(count, set_default_dtype):
    """The elementwise ops on tensors, tensors of rank 0 and Python numbers, under each default dtype."""
    sweep, choose = Sweep(), random.Random(count)
    for overload in (name for name in RULES if "pointwise" in aten.op(name).tags and name != "clone"):
        packet, _, name = overload.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), name or "default")
        parameters = [x for x in aten.op(overload).parameters.values() if x.name != "approximate"]
        choices = {x.name: operand_choices(x.kind, DTYPES) for x in parameters}
        for _ in range(count):
            set_default_dtype(choose.choice(DEFAULT_DTYPES))
            args = [choose.choice(choices[x.name]) for x in parameters if not x.keyword]
            sweep.judge(op, args, {x.name: choose.choice(choices[x.name]) for x in parameters if x.keyword})
    assert (sweep.faults, len(sweep.covered) > 70) == ([], True)


@pytest.mark.parametrize("default", DEFAULT_DTYPES, ids=str)
def test_calls_that_the_samples_lack(default, set_default_dtype):
    set_default_dtype(default)
    ops, x, empty = torch.ops.aten, torch.ones(2, 3, 4, dtype=torch.float32), torch.ones(0, dtype=torch.float64)
    half, index, ones = x.bfloat16(), torch.zeros(5, dtype=torch.int64), torch.ones(3, dtype=torch.float32)
    with Sweep() as sweep:
        torch.cat([empty, x], -1), torch.cat([empty, empty], 3), torch.cat([half, x.half(), x.long()], 1)
        x[index, :, index], x[:, index, index[:, None]], x[:0].view(-1, 4), x[:0].sum(1), ops.any.dims(x, [])
        ops.full([2], 1.5), ops.full([2], True), ops.full([2], 1), ops.scalar_tensor(1), ops.rand([2])
        ops.arange.start_step(0, 1, 0.3), ops.arange.start_step(0.5, 3.7, 1, dtype=torch.int64)
        ops.arange.start_step(9, 0, -2), ops.copy(half, x), ops.var.correction(x, [], keepdim=True)
        ops.native_layer_norm(half, [4], x[0, 0], x[0, 0], 1e-5), ops.native_group_norm(half, ones, ones, 2, 3, 4, 3, 1)
        for training in (False, True):
            ops._native_batch_norm_legit_functional(half, ones, ones, ones, ones, training, 0.1, 1e-5)
        ops._native_batch_norm_legit_no_training(half, ones, ones, ones, ones, 0.1, 1e-5)
    sweep.judge_calls()
    assert sweep.faults == []


@torch.no_grad()
def test_autocast_brings_no_fallback():
    def model(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            y = torch.nn.functional.linear(x, weight) @ weight
            y = torch.nn.functional.layer_norm(y, [32], weight[0], weight[1])
            y = y + torch.nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3)[0, 0]
            return y, y.log_softmax(-1)

    inputs = torch.randn(4, 32), torch.randn(32, 32)
    assert_close(compiled(model)(*inputs), model(*inputs), BFLOAT16)
