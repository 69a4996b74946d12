"""Full-size models with no fallback. `make zoo` prints their errors."""

import pytest
import torch

from tests.harness import compiled, relative_error

for library in ("sklearn", "torchvision", "transformers"):
    pytest.importorskip(library)

from tests.zoo_models import MODELS  # noqa: E402

TOLERANCE = 3e-2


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
