"""Changing sizes and Python numbers."""

import gc

import pytest
import torch
from torch import nn

import ttc
from tests.harness import FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, compiled
from tests.python_loops import PYTHON, TORCH
from ttc.driver import compiler, retention, specializations

MANY_SHAPES = pytest.mark.filterwarnings("ignore::ttc.RecompileWarning")


@pytest.fixture
def imports(monkeypatch):
    """The sizes of each graph that is imported."""
    seen, original = [], specializations.import_graph
    monkeypatch.setattr(specializations, "import_graph", lambda *args: seen.append(args[3]) or original(*args))
    return seen


@pytest.mark.parametrize("dynamic", [None, True, "marked"])
def test_other_shapes_share_the_weights(dynamic, uploads):
    fc = nn.Linear(3, 5)

    def f(x):
        return fc(x.reshape(x.shape[0] * 2, -1)).T * x.shape[0]

    run = torch.compile(f, backend="ttc", fullgraph=True, dynamic=dynamic is True or None, options=OPTIONS)
    for rows in (*range(2, 6), 2):
        x = torch.randn(rows, 6)
        if dynamic == "marked":
            torch._dynamo.mark_dynamic(x, 0)
        assert_close(run(x), f(x), MATRIX_UNIT)
    assert len(uploads) == 1


def test_an_update_reaches_every_shape_and_frees_the_old_weights(uploads):
    fc = nn.Linear(6, 5)
    run, inputs = compiled(fc), [torch.randn(rows, 6) for rows in (2, 3, 4)]
    for x in inputs:
        run(x)
    fc.weight.data.mul_(2)
    for x in inputs:
        assert_close(run(x), fc(x), MATRIX_UNIT)
        assert sum(upload() is None for upload in uploads[0]) == 1
    assert list(map(len, uploads)) == [2, 1]


@MANY_SHAPES
@pytest.mark.parametrize(("spare_bytes", "trace", "kept"), [(1e6, False, 4), (0, False, 2), (1e6, True, 2)])
def test_the_cache_is_bounded(spare_bytes, trace, kept, uploads, monkeypatch):
    for name, value in {"ALWAYS_KEPT": 2, "MOST_KEPT": 4, "_SPARE_BYTES": spare_bytes}.items():
        monkeypatch.setattr(retention, name, value)
    gc.collect()  # An earlier test's programs would lend their constants.
    options = OPTIONS | {"trace": trace}
    run = torch.compile(lambda x: x + torch.arange(len(x)), backend="ttc", dynamic=True, options=options)
    for length in (2, 3, 2, 4, 2, 5, 2, 6, 2, 7):
        assert run(torch.zeros(length)).tolist() == list(range(length))
    gc.collect()
    alive = [constant() is not None for (constant,) in uploads]
    assert alive == [True] + [False] * (6 - kept) + [True] * (kept - 1)


def test_weights_that_the_shapes_share_cost_them_nothing(imports, uploads, monkeypatch):
    monkeypatch.setattr(retention, "ALWAYS_KEPT", 2)
    monkeypatch.setattr(retention, "_SPARE_BYTES", 0)
    fc = nn.Linear(6, 5)
    run, inputs = compiled(fc), [torch.randn(rows, 6) for rows in range(2, 7)]
    for x in inputs * 2:
        assert_close(run(x), fc(x), MATRIX_UNIT)
    assert (len(imports), len(uploads)) == (len(inputs), 1)


def test_a_more_general_graph_leaves_a_shape_to_its_program(imports, uploads):
    positions = nn.Embedding(16, 8)

    def f(x):
        return x + positions(torch.arange(x.shape[1]))

    run, inputs = compiled(f), [torch.randn(*shape, 8) for shape in ((4, 3), (4, 5), (4, 6), (2, 7))]
    for x in inputs:
        run(x)
    uploaded = len(uploads)
    for x in (*inputs, *reversed(inputs)):
        assert_close(run(x), f(x), FLOAT32)
    assert (len(imports), len(uploads)) == (len(inputs), uploaded)


def test_an_earlier_graph_runs_only_what_its_guards_allow(uploads):
    class Net(nn.Linear):
        activation = "relu"

        def forward(self, x):
            return getattr(super().forward(x), self.activation)()

    net, inputs = Net(6, 5), [torch.randn(rows, 6) for rows in (2, 3)]
    run = compiled(net)
    changes = [("activation", "relu"), ("activation", "tanh"), ("bias", nn.Parameter(torch.ones(5)))]
    for name, value in (*changes, changes[0]):
        setattr(net, name, value)
        for x in inputs:
            assert_close(run(x), net(x), MATRIX_UNIT)


def test_a_shape_is_compiled_once(monkeypatch):
    built, emit = [], compiler.emit
    monkeypatch.setattr(compiler, "emit", lambda module: built.append(module) or emit(module))
    run = compiled(lambda x: x.cos())
    for length in (2, 3, 2, 4, 3):
        run(torch.ones(length))
    assert len(built) == 3


@pytest.mark.parametrize("numbers", [(0.5, 1.5, 2.5), (2, 3, 4)])
def test_a_changing_python_number(numbers):
    def f(c, x, scale):
        held = scale if isinstance(scale, int) else torch.ones(()) * scale  # Dynamo takes no changing float in a loop.
        looped = c.while_loop(lambda i, h: i < held, lambda i, h: (i + 1, h * held), (torch.tensor(0), x))
        return looped, x * scale, x.abs() ** scale, nn.functional.leaky_relu(x, scale)

    run, x = compiled(f), torch.randn(5)
    for scale in numbers:
        assert_close(run(TORCH, x, scale), f(PYTHON, x, scale), FLOAT32)


def test_loops_and_branches_on_changing_sizes():
    def f(c, x):
        looped = c.while_loop(lambda i, h: i < x.shape[0], lambda i, h: (i + 1, h + x[i]), (0, x[0].clone()))
        return looped, c.cond(x.shape[0] > 3, torch.cos, torch.sin, (x,)), c.map(lambda row: row * len(x), x + 1)

    run = compiled(f)
    for shape in ((2, 3), (5, 3), (3, 4)):
        x = torch.randn(shape)
        assert_close(run(TORCH, x), f(PYTHON, x), FLOAT32)


def test_device_tensors_of_changing_size():
    run = compiled(lambda state: state.add_(len(state)).sum())
    for length in (2, 3, 4):
        state = ttc.to_device(torch.zeros(length))
        assert (run(state), state.tolist()) == (length**2, [length] * length)


def test_a_growing_input_gets_a_warning_at_once():
    run, grown = compiled(lambda x, y: torch.cat([x, y])), torch.ones(2)
    for length in (2, 4, 8):
        run(torch.ones(length), torch.ones(length))
    with pytest.warns(ttc.RecompileWarning, match=r"cat at .*test_shapes\.py.*static") as caught:
        for _ in range(5):
            grown = run(grown, torch.ones(2))
    assert (len(caught), len(grown)) == (1, 12)


def test_new_lengths_get_one_warning_for_all_graphs():
    def f(mask, tokens):
        hidden = tokens.cos()
        torch._dynamo.graph_break()
        return hidden * mask

    run = torch.compile(f, backend="ttc", options=OPTIONS)
    message = r"dimension 1 of the input tokens keeps changing: .* 4, 5, 6, 7, 8, .*pad_to_multiple_of"
    with pytest.warns(ttc.RecompileWarning, match=message) as caught:
        for length in range(3, 10):
            run(torch.ones(2, 1), torch.ones(2, length, requires_grad=True)).sum().backward()
    assert [warning.filename for warning in caught if warning.category is ttc.RecompileWarning] == [__file__]


def test_padded_lengths_get_a_warning_only_once_they_are_many():
    run = compiled(lambda x: x.cos())
    for step in range(1, retention.ALWAYS_KEPT + 2):
        run(torch.ones(32 * step))
    with pytest.warns(ttc.RecompileWarning, match="dimension 0 of the input x"):
        run(torch.ones(8))


def test_each_compiled_function_names_its_changing_integer():
    for run in (compiled(lambda x, step: x + step), compiled(lambda x, step: x - step)):
        with pytest.warns(ttc.RecompileWarning, match="the integer step keeps changing.*Pass it as a tensor"):
            for step in range(2, 8):
                run(torch.ones(2), step)


@pytest.mark.slow
@pytest.mark.parametrize("is_padded", [True, False])
def test_sentences_are_encoded_again_with_no_new_work(is_padded, imports, uploads, monkeypatch, recwarn):
    transformers = pytest.importorskip("transformers")
    from examples import embed_sentences as example

    if not is_padded:
        monkeypatch.setattr(example, "LENGTH_STEP", None)
    tokenizer = transformers.AutoTokenizer.from_pretrained(example.MODEL)
    model = example.Embedder(transformers.AutoModel.from_pretrained(example.MODEL)).eval()
    run = compiled(model)
    first = example.encode(run, tokenizer, example.SENTENCES)
    work = len(imports), len(uploads)
    assert torch.equal(example.encode(run, tokenizer, example.SENTENCES), first)
    assert (len(imports), len(uploads)) == work
    assert len(imports) == (2 if is_padded else 6)
    assert sum(warning.category is ttc.RecompileWarning for warning in recwarn) == (0 if is_padded else 1)
    assert torch.cosine_similarity(first, example.encode(model, tokenizer, example.SENTENCES)).min() > 0.999
