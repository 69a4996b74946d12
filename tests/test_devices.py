"""Each kind of device. A process holds one, so most of these start their own."""

import pytest
import torch

import ttc
from tests.harness import OPTIONS, program, run_python

pytestmark = pytest.mark.ttnn

OPEN_A_MOCK = """
    import importlib.util, os, pathlib, torch, ttc
    from torch import nn
    from ttc.runtime import mock
    os.environ.update(mock.environment("blackhole", pathlib.Path(importlib.util.find_spec("ttnn").origin).parent))
    import ttnn
    device = ttnn.open_device(device_id=0, worker_l1_size=1_200_000)
"""


def test_a_callers_device_gets_plain_ttnn_calls_and_only_inputs_are_uploaded():
    run_python(f"""{OPEN_A_MOCK}
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 4))
    x = torch.randn(2, 3, 8, 8)
    program = ttc.compile(model, (x,), device=device, fallback="error")
    assert "#tt.target<blackhole, columns=11, rows=10, l1=1200000, l1_small=0" in program.ir("tt")
    assert not program(x).any()  # A mock computes nothing.

    allocated = lambda: ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank
    before = allocated()
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NORMAL)
    program(x)
    calls = [node["params"]["name"] for node in ttnn.graph.end_graph_capture() if node["node_type"] == "function_start"]
    assert calls.count("Tensor::to_device") == 1
    assert allocated() == before

    refused = {{"differs": dict(device=device, target="wormhole"), "before ttnn is imported": dict(device="emulated")}}
    for message, options in refused.items():
        try:
            ttc.compile(model, (x,), **options)
        except ttc.TtcError as error:
            assert message in str(error), error
        else:
            raise AssertionError(options)
    assert ttc.compile(model, (x,)).report.device == "reference"
    """)


def test_a_process_holds_one_mock():
    program(torch.neg, torch.ones(3))
    other = {"wormhole": "blackhole", "blackhole": "wormhole"}[OPTIONS["target"]]
    with pytest.raises(ttc.TtcError, match="one mock"):
        program(torch.neg, torch.ones(3), target=other)
    assert program(torch.neg, torch.ones(3), target=other, device="auto").report.device == "reference"


@pytest.mark.slow
def test_the_mock_leaves_no_trace(tmp_path):
    done = run_python(
        """
        import os, torch
        with torch.no_grad():
            torch.compile(torch.nn.Linear(3, 3), backend="ttc", options={"device": "emulated"})(torch.ones(3))
        assert not [name for name in os.environ if name.startswith("TT_METAL")]
        """,
        cwd=tmp_path,
    )
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_a_ttnn_error_names_the_users_op():
    x = torch.ones(1, 8, 300, 300, dtype=torch.bfloat16)
    with pytest.raises(ttc.TtcError, match=r"^aten\.max_pool2d at .*test_devices\.py:\d+: ttnn\.max_pool2d fails"):
        program(lambda x: torch.max_pool2d(x, 300), x)(x)
    assert program(torch.neg, x)(x).max() == -1
