"""PyTorch's own samples of its ops. Each is right, or falls back with a reason."""

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS := 16))
def test_samples(part, pytestconfig):
    from tests import opinfo  # It takes ten seconds.

    count = pytestconfig.getoption("samples")
    judged = [(info.full_name, *x) for info in opinfo.op_db[part::PARTS] for x in opinfo.verdicts(info, count)]
    assert judged
    assert [entry for entry in judged if entry[2] in (opinfo.WRONG, opinfo.CRASH)] == []
