import importlib.util

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests import harness

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

HAS_TTNN = importlib.util.find_spec("ttnn") is not None


def pytest_addoption(parser):
    parser.addoption("--device", default="emulated" if HAS_TTNN else "reference", help="ttc's device option")
    parser.addoption("--target", default="wormhole", help="ttc's target option")


def pytest_configure(config):
    harness.OPTIONS.update(device=config.getoption("device"), target=config.getoption("target"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("ttnn") and harness.OPTIONS["device"] != "emulated":
        pytest.skip("needs the emulated device")
    torch.manual_seed(0)
    torch._dynamo.reset()
