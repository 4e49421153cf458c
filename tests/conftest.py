import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fp8ufuncs as f8
from fp8ufuncs._io import boxes, entries
from fp8ufuncs._scaled import tiling
from reference import ALL_SPECS, SPECS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

OPTIONAL = ("network", "peers", "vendors", "emulated", "installs", "exhaustive")


def pytest_addoption(parser):
    for name in OPTIONAL:
        parser.addoption(f"--{name}", action="store_true", help=f"also run the {name} tests")
    parser.addoption("--sample", action="store_true", help="run only some cases of the quick tests")


def pytest_collection_modifyitems(config, items):
    """A sample has the first case of each test, and always the same one in six of the others."""
    if config.getoption("sample"):
        firsts = {item.function: item for item in reversed(items)}
        items[:] = [
            item
            for item in items
            if item is firsts[item.function]
            or any(map(item.get_closest_marker, ("slow", "unsampled")))
            or zlib.crc32(item.name.encode()) % 6 == 0
        ]


def pytest_runtest_setup(item):
    for name in OPTIONAL:
        if item.get_closest_marker(name) and not item.config.getoption(name):
            pytest.skip(f"needs --{name}")


@pytest.fixture(autouse=True)
def restore_runtime():
    target, threads = f8.runtime.target(), f8.runtime.num_threads()
    yield
    f8.runtime.set_target(target)
    f8.runtime.set_num_threads(threads)


@pytest.fixture(params=f8.runtime.available_targets())
def target(request, restore_runtime):
    f8.runtime.set_target(request.param)
    return request.param


@pytest.fixture(params=SPECS)
def spec(request):
    """An 8-bit format. Some folders and files make this `any_spec`."""
    return SPECS[request.param]


@pytest.fixture(params=ALL_SPECS)
def any_spec(request):
    return ALL_SPECS[request.param]


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(940)


@pytest.fixture
def small_boxes(monkeypatch):
    monkeypatch.setattr(boxes, "USUAL_BOX", 200)
    monkeypatch.setattr(boxes, "LARGEST_BOX", 500)


@pytest.fixture
def small_pieces(monkeypatch):
    """Small arrays take the paths of huge ones: many pieces, threads, and two passes."""
    monkeypatch.setattr(entries, "COPIED_AT_ONCE", 100)
    monkeypatch.setattr(tiling, "USUAL_PIECE", 48)
    monkeypatch.setattr(tiling, "LARGEST_PIECE", 150)
    monkeypatch.setattr(tiling, "_FEWEST_FOR_THREADS", 400)
    f8.runtime.set_num_threads(3)
    tiling.tiling_of.cache_clear()
    yield
    tiling.tiling_of.cache_clear()
