import gc
import importlib.util
import weakref

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests import harness
from tests.confirmed import Confirming, Requiring
from tests.layers import make_parts_pay, make_shards_pay
from ttc.driver import compiler
from ttc.runtime import emulator
from ttc.runtime.devices import open_device
from ttc.runtime.executable import Executable

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

HAS_TTNN = importlib.util.find_spec("ttnn") is not None


def pytest_addoption(parser):
    parser.addoption("--device", default="emulated" if HAS_TTNN else "reference", help="ttc's device option")
    parser.addoption("--target", default="wormhole", help="ttc's target option")
    parser.addoption("--chips", type=int, default=1, help="ttc's chips option")
    parser.addoption("--hardware", action="store_true", help="run on a card or the simulator, and note what passes")
    parser.addoption("--samples", type=int, default=2, help="how many of OpInfo's samples, for each op and dtype")


def pytest_configure(config):
    harness.OPTIONS.update(
        device=config.getoption("device"), target=config.getoption("target"), chips=config.getoption("chips")
    )
    if config.getoption("hardware"):
        harness.OPTIONS.update(device="hardware", target=None)
        config.pluginmanager.register(Confirming())
    elif harness.OPTIONS["device"] == "emulated":
        config.pluginmanager.register(Requiring())


def pytest_runtest_setup(item):
    if item.get_closest_marker("ttnn") and harness.OPTIONS["device"] != "emulated":
        pytest.skip("needs the emulated device")
    torch.manual_seed(0)
    torch._dynamo.reset()
    compiler._builds.clear()


@pytest.fixture(autouse=True)
def own_compile_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TTC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def small_shards(monkeypatch):
    make_shards_pay(monkeypatch)


@pytest.fixture
def small_parts(monkeypatch, small_shards):
    make_parts_pay(monkeypatch)


@pytest.fixture
def uploads(monkeypatch):
    """For each upload of weights, a weak reference to each ttnn tensor that it made."""
    seen, prepare = [], Executable._prepare

    def recording(*args):
        resident = prepare(*args)
        seen.append([weakref.ref(value) for value in resident if value is not None and not torch.is_tensor(value)])
        return resident

    monkeypatch.setattr(Executable, "_prepare", recording)
    with torch.no_grad():
        yield seen


@pytest.fixture
def device():
    return open_device(harness.OPTIONS["device"], harness.OPTIONS["target"], harness.OPTIONS["chips"])


@pytest.fixture
def traffic(monkeypatch, device):
    """The shape of each tensor that goes to the device, under "up", or comes back, under "down"."""
    seen = {"up": [], "down": []}

    def record(name, direction):
        function = getattr(device.ttnn, name)

        def recording(tensor, *args, **kwargs):
            seen[direction].append(tuple(tensor.shape))
            return function(tensor, *args, **kwargs)

        monkeypatch.setattr(device.ttnn, name, recording)

    record("from_torch", "up")
    record("to_torch", "down")
    with torch.no_grad():
        yield seen


@pytest.fixture
def peak_memory(monkeypatch, device):
    """Runs a function, and gives the most DRAM and L1 that ttnn's allocator held in a bank after any call."""
    import ttnn

    samples, pair_up = [], emulator._pair_up

    def sampling(*args):
        views = (ttnn.get_memory_view(device.handle, kind) for kind in (ttnn.BufferType.DRAM, ttnn.BufferType.L1))
        samples.append(sum(view.total_bytes_allocated_per_bank for view in views))
        pair_up(*args)

    def measure(function):
        samples.clear()
        gc.collect()
        function()
        return max(samples)

    monkeypatch.setattr(emulator, "_pair_up", sampling)
    return measure
