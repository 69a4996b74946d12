"""`ttc.to_device`."""

import copy
import gc
import io
import math

import pytest
import torch
from torch import nn
from torch.testing._internal.distributed.fake_pg import FakeStore

import ttc
from tests.harness import BFLOAT16, FLOAT32, assert_close, compiled, program
from tests.python_loops import backend

FRONT_DOORS = pytest.mark.parametrize("front_door", [backend, program])
X = torch.arange(6.0).reshape(2, 3)


def accumulate(state, x):
    return state.mul_(2).add_(x).amax()


def updated(dtype=torch.float32):
    """2 * X + 1, on the device alone."""
    state = ttc.to_device(X.to(dtype))
    compiled(accumulate)(state, torch.ones(3, dtype=dtype))
    return state


@FRONT_DOORS
def test_it_travels_only_when_the_other_side_needs_it(front_door, traffic):
    state, twin, x = ttc.to_device(X), X.clone(), torch.ones(3)
    run = front_door(accumulate, state, x)

    def trips():
        return traffic["up"].count((2, 3)), traffic["down"].count((2, 3))

    for _ in range(3):
        assert run(state, x) == accumulate(twin, x)
    assert (state.shape, state[0].dtype, state.new_zeros(1), trips()) == ((2, 3), torch.float32, 0, (1, 0))
    assert torch.equal(state, twin)
    assert (state.sum(), trips()) == (twin.sum(), (1, 1))
    run(state, x)
    state.zero_()
    assert (run(state, x), trips()) == (1, (2, 1))
    assert torch.equal(X, torch.arange(6.0).reshape(2, 3))


READS = {
    "op": lambda t: t + 0,
    "tolist": lambda t: torch.tensor(t.tolist()),
    "numpy": lambda t: torch.tensor(t.numpy()),
    "items": lambda t: torch.tensor([[x.item() for x in row] for row in t]),
    "list of tensors": lambda t: torch.cat([t[:1], t[1:]]),
    "reshape that copies": lambda t: t.T.reshape(6).reshape(3, 2).T,
    "cast": lambda t: t.to(torch.float64).float(),
    "deepcopy": copy.deepcopy,
    "source of a copy": lambda t: torch.empty(2, 3).copy_(t),
    "saved": lambda t: (torch.save(t, file := io.BytesIO()), torch.load(io.BytesIO(file.getvalue())))[1],
    "another backend": lambda t: torch.compile(lambda t: t * 1, backend="aot_eager")(t),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("read", READS)
def test_the_host_reads_the_latest_values(read, mode):
    with mode():
        assert torch.equal(READS[read](updated()), X * 2 + 1)


def test_it_prints_its_values():
    assert "11." in repr(updated())
    assert f"{updated()[1, 2]:.1f}" == "11.0"


WRITES = {
    "in place": lambda t: t.add_(1),
    "element": lambda t: t.__setitem__((0, 1), 50),
    "view": lambda t: t.view(6)[2:].fill_(9),
    "data": lambda t: t.data.mul_(3),
    "out": lambda t: torch.add(t, 1, out=t),
    "copy": lambda t: t.copy_(torch.ones(3)),
    "statistics": lambda t: nn.functional.batch_norm(X, t[0], t[1], training=True),
    "compiled view": lambda t: compiled(accumulate)(t[1], torch.ones(3)),
}


@pytest.mark.parametrize("write", WRITES)
@torch.no_grad()
def test_a_program_sees_the_hosts_writes(write):
    state, twin = updated(), X * 2 + 1
    for target in (state, twin):
        WRITES[write](target)
    assert_close(compiled(lambda t: t * 2)(state), twin * 2, FLOAT32)


def test_arguments_that_overlap():
    state = updated()
    result = compiled(lambda a, b: a.add_(1) + b)(state, state[0])
    assert_close((state.clone(), result), (X * 2 + 2, X * 2 + X[0] * 2 + 4), 0)


def test_views_in_inference_mode():
    state = updated()
    with torch.inference_mode():
        state[0] = 1
        assert state[:, 1:].tolist() == [[1, 1], [9, 11]]


def test_a_view_sees_later_updates():
    state = ttc.to_device(X)
    row = state[1]
    compiled(accumulate)(state, torch.ones(3))
    assert row.tolist() == [7, 9, 11]


def test_tensors_that_were_copied_from_each_other_stay_apart():
    first, second = ttc.to_device(X), ttc.to_device(-X)
    compiled(lambda a, b: a.copy_(b).sum())(first, second)
    compiled(accumulate)(second, torch.ones(3))
    first[0] = 0
    assert (first.tolist(), second.tolist()) == ([[0, 0, 0], [-3, -4, -5]], (1 - 2 * X).tolist())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64, torch.int32])
def test_dtypes(dtype):
    assert_close(updated(dtype).clone(), (X * 2 + 1).to(dtype), 0)


def test_a_dtype_that_the_device_lacks_stays_on_the_host():
    state = ttc.to_device(X.double() + 1e-12)
    with pytest.warns(ttc.FallbackWarning):
        compiled(accumulate, fallback="warn")(state, torch.ones(3))
    assert torch.equal(state, (X.double() + 1e-12) * 2 + 1)


@torch.no_grad()
def test_programs_of_another_precision_or_device():
    state = updated()
    compiled(accumulate, precision="bfloat16")(state, torch.ones(3))
    compiled(accumulate, device="reference")(state, torch.ones(3))
    assert_close(state.clone(), X * 8 + 7, BFLOAT16)


@FRONT_DOORS
def test_buffers(front_door, traffic):
    norm, twin = nn.BatchNorm1d(3), nn.BatchNorm1d(3)
    for name, buffer in list(norm.named_buffers()):
        setattr(norm, name, ttc.to_device(buffer))
    run = front_door(norm, X)
    for _ in range(3):
        assert_close(run(X), twin(X), BFLOAT16)
    assert list(map(math.prod, traffic["down"])) == [X.numel()] * 3  # The outputs, in whatever shape, and no buffer.
    assert_close([buffer.clone() for buffer in norm.buffers()], list(twin.buffers()), BFLOAT16)


def test_a_program_takes_either_kind():
    plain, state, x = X.clone(), ttc.to_device(X), torch.ones(3)
    for example in (plain, state):
        run = program(accumulate, example, x)
        assert run(plain, x) == run(state, x)
    assert torch.equal(state, plain)


@pytest.mark.ttnn
def test_dropping_it_frees_its_memory(peak_memory):
    def reading():
        compiled(torch.neg)(X)

    reading()
    before, state = peak_memory(reading), updated()
    assert peak_memory(reading) > before
    del state
    gc.collect()
    assert peak_memory(reading) == before


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ttc.to_device([1.0]), "dense CPU tensor, not a list"),
        (lambda: ttc.to_device(torch.ones(1, requires_grad=True)), "detach"),
        (lambda: ttc.to_device(X).unsqueeze_(0), "shape or the storage"),
        (lambda: setattr(ttc.to_device(X), "data", X + 1), "clone or copy_"),
        (lambda: torch.from_dlpack(ttc.to_device(X)), "clone or copy_"),
        (lambda: ttc.to_device(X).share_memory_(), "clone or copy_"),
        (lambda: compiled(lambda a, b: a.add_(1) + b)(t := ttc.to_device(X), t.detach()), "clone or copy_"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(RuntimeError, match=message):
        misuse()


@pytest.mark.skipif(torch.__version__ < "2.16", reason="older PyTorch cannot guard a storage")
def test_a_plain_tensor_cannot_borrow_its_storage():
    plain = X + 1
    plain.data = ttc.to_device(X)
    with pytest.raises(RuntimeError, match="clone or copy_"):
        plain + 1


def test_a_write_that_fails_halfway_leaves_both_sides_alike():
    state = updated()
    with pytest.raises(IndexError):
        state.index_fill_(1, torch.tensor([0, 9]), 100)
    want = accumulate(state.clone(), torch.ones(3))
    assert compiled(accumulate)(state, torch.ones(3)) == want


def test_the_device_sees_what_a_collective_writes():
    state = updated()
    torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    try:
        torch.distributed.all_gather_into_tensor(state, -X)
    finally:
        torch.distributed.destroy_process_group()
    assert compiled(accumulate)(state, torch.ones(3)) == 1


def test_a_shallow_copy_shares_the_values():
    state = updated()
    copy.copy(state).zero_()
    assert compiled(accumulate)(state, torch.ones(3)) == 1


def test_views_that_no_schema_declares_follow_the_device():
    state = updated()
    row, _ = state.unsafe_split(1)
    with torch.inference_mode():
        same = torch.dropout(state, 0.5, train=False)
    compiled(accumulate)(state, torch.ones(3))
    assert (row.tolist(), same.tolist()) == ((4 * X[:1] + 3).tolist(), (4 * X + 3).tolist())
