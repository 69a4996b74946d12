"""PyTorch's own samples of its ops. Each is right, or falls back with a reason."""

import pytest
import torch

from ttc.semantics.api import FUNCTIONS


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS := 16), ids=lambda part: f"{part}-{'odd' if part % 2 else 'even'}")
def test_samples(part, pytestconfig):
    from tests import opinfo  # It takes ten seconds.

    count = pytestconfig.getoption("samples")
    judged = [(info.full_name, *x) for info in opinfo.op_db[part::PARTS] for x in opinfo.verdicts(info, count)]
    assert judged
    print(*(opinfo.line(*entry) for entry in judged), sep="\n")
    failures = [opinfo.line(*entry) for entry in judged if entry[2] in (opinfo.WRONG, opinfo.CRASH)]
    assert not failures, "\n".join(failures)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "call", "fault"), [("exp", "exp", 1e-4), ("neg", "neg", 2e-7), ("mm", "linear", 1e-2)]
)
def test_a_planted_fault_is_found(name, call, fault, monkeypatch):
    from tests import opinfo

    def faulty(*args, **kwargs):
        result = right(*args, **kwargs)
        result.data = result.data * (1 + fault)
        return result

    (info,), right = (info for info in opinfo.op_db if info.full_name == name), FUNCTIONS[call]
    monkeypatch.setitem(FUNCTIONS, call, faulty)
    assert (torch.float32, opinfo.WRONG) in [verdict[:2] for verdict in opinfo.verdicts(info, 9)]
