"""Full-size models with no fallback. `make zoo` prints their errors."""

import pytest
import torch

from tests.harness import compiled, relative_error
from ttc.dialects import tt
from ttc.dialects.module import FORWARD, functions
from ttc.driver import back_off

for library in ("diffusers", "sklearn", "torchvision", "transformers"):
    pytest.importorskip(library)

from tests.zoo_models import MODELS, PRETRAINED  # noqa: E402

TOLERANCE = 3e-2


@pytest.fixture(autouse=True)
def few_rejections(monkeypatch):
    """ttnn accepts more than 99 of each 100 configs that the planner chooses."""
    counts, try_out = {"calls": 0, "rejected": 0}, back_off.try_out

    def counting(module, device):
        failures = try_out(module, device)
        counts["rejected"] += len(failures)
        counts["calls"] = sum(isinstance(op, tt.TtOp) and bool(op.results) for op in functions(module)[FORWARD].walk())
        return failures

    monkeypatch.setattr(back_off, "try_out", counting)
    yield
    print(" rejected {rejected} of {calls} ".format(**counts), end="")
    assert counts["rejected"] <= counts["calls"] / 100


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", MODELS)
@torch._dynamo.config.patch(allow_rnn=True)
@torch.no_grad()
def test_model(name, dtype):
    """Errors are from eager's float32 result. That of the second input shows that the comparison can fail."""
    model, examples = MODELS[name]()
    want, other_want = (model.eval()(*inputs) for inputs in examples)
    model.to(kind := getattr(torch, dtype))
    inputs, others = ([x.to(kind) if x.is_floating_point() else x for x in given] for given in examples)
    eager, run = model(*inputs), compiled(model)
    got, other = run(*inputs), run(*others)
    error, eager_error, other_error = (relative_error(result, want) for result in (got, eager, other))
    print(f"\n{name:22} {dtype:8} error {error:.4f}  eager {eager_error:.4f}  other input {other_error:.2f} ", end="")
    allowed = max(TOLERANCE, 2 * eager_error)
    assert (got.shape, got.dtype) == (eager.shape, eager.dtype)
    assert error <= allowed < other_error
    assert relative_error(other, other_want) <= max(TOLERANCE, 2 * relative_error(model(*others), other_want))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bfloat16", "bfloat8"])
@pytest.mark.parametrize("name", PRETRAINED)
@torch.no_grad()
def test_fast_math(name, precision):
    """The result is much nearer to eager's than to another input's, and a classifier keeps its answers."""
    model, examples = MODELS[name]()
    want, other_want = (model.eval()(*inputs) for inputs in examples)
    run = compiled(model, precision=precision, fast_math=True)
    got = run(*examples[0])
    print(f"\n{name:22} {precision:8} fast error {relative_error(got, want):.4f} ", end="")
    assert relative_error(got, want) < relative_error(other_want, want) / 2
    if "Classification" in type(model.model).__name__:
        assert torch.equal(got.argmax(-1), want.argmax(-1))
        assert torch.equal(run(*examples[1]).argmax(-1), other_want.argmax(-1))
