"""What a card adds: faults that pass, and state that outlasts a call. A mock of the test's own stands in for it."""

import os
import textwrap

import pytest

from tests.harness import run_python

pytestmark = pytest.mark.ttnn

SETUP = """
    import os, pathlib, pytest, torch, ttc
    from torch import nn
    from ttc.driver import compiler
    from ttc.runtime import machine, mock
    os.environ.update(mock.environment("wormhole", machine.ttnn_package(), {chips}), TT_LOGGER_LEVEL="ERROR")
    import ttnn
"""


def on_a_mock(code, chips=1, **popen):
    return run_python(textwrap.dedent(SETUP.format(chips=chips)) + textwrap.dedent(code), **popen)


def test_a_passing_fault_is_an_error_and_is_not_cached(tmp_path):
    on_a_mock(
        """
        device, x = ttnn.open_device(device_id=0), torch.ones(4096, 4096)
        tool = pathlib.Path(os.environ["TT_METAL_RUNTIME_ROOT"], "runtime/sfpi/compiler/bin/riscv-tt-elf-g++")
        tool.chmod(0o644)
        with pytest.raises(ttc.TtcError, match=r"aten.tanh at .*cannot run it now.*Install SFPI 7"):
            ttc.compile(torch.tanh, (x[0],), device=device)
        tool.chmod(0o755)

        def fill_the_largest_gap(spare_tiles=0):
            room = ttnn.get_memory_view(device, ttnn.BufferType.DRAM)
            tiles = room.num_banks * (room.largest_contiguous_bytes_free_per_bank // 2048 - 4) - spare_tiles
            return ttnn.empty([tiles, 32, 32], dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)

        filler = fill_the_largest_gap()
        with pytest.raises(ttc.TtcError, match=r"aten.exp at .*no room in DRAM, 100% of which"):
            ttc.compile(torch.exp, (x,), device=device)
        assert not os.listdir(os.environ["TTC_CACHE_DIR"])
        del filler
        assert not ttc.compile(torch.exp, (x,), device=device).report.fallbacks

        # A second shape needs no room for a second copy of the weight.
        layer = nn.Linear(4096, 4096).bfloat16()
        first = ttc.compile(layer, (x[:1].bfloat16(),), device=device)
        first(x[:1].bfloat16())
        fillers = [fill_the_largest_gap(4096 * 4096 // 1024 // 4) for _ in range(2)]  # Sharding it has left a gap.
        ttc.compile(layer, (x[:2].bfloat16(),), device=device, fallback="error")(x[:2].bfloat16())
        """,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
    )


@pytest.mark.slow
def test_a_refused_plan_prints_nothing():
    done = on_a_mock("""
        import warnings
        warnings.simplefilter("ignore")
        device, x = ttnn.open_device(device_id=0), torch.ones(1, 8, 300, 300, dtype=torch.bfloat16)
        print(len(ttc.compile(nn.MaxPool2d(300), (x,), device=device).report.fallbacks))
    """)
    assert (done.stdout, "critical" in done.stderr) == ("1\n", False)


@pytest.mark.slow
def test_a_collectives_semaphores_neither_spoil_a_plan_nor_cause_another():
    on_a_mock(
        """
        ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
        dispatch = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
        device = ttnn.open_mesh_device(ttnn.MeshShape(1, 2), dispatch_core_config=dispatch)
        inputs = torch.ones(8, 4096, 1024, dtype=torch.bfloat16), torch.ones(8, 1, 1024, dtype=torch.bfloat16)
        run = ttc.compile(lambda x, y: x.relu() * y.sum(0, keepdim=True), inputs, device=device, fallback="error")
        assert "all_reduce" in run.report.ops
        compiler._compile = None
        for _ in range(2):
            run(*inputs)
        """,
        chips=2,
    )


@pytest.mark.slow
def test_a_part_of_a_machine_and_a_choice_of_cards_on_the_mock():
    code = """
        import os, torch, ttc
        x = torch.arange(8.0).reshape(4, 2)
        assert ttc.compile(lambda x: x.sum(0), (x,), device="emulated", chips=4)(x).tolist() == [12, 16]
        assert os.environ["TT_VISIBLE_DEVICES"] == "1"
    """
    run_python(code, env=os.environ | {"TT_VISIBLE_DEVICES": "1"})
