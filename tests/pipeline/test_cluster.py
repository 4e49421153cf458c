"""On a real cluster of two processes, which these tests start on 127.0.0.1."""

import os
import socket
import subprocess
import sys

import dask.array as da
import distributed
import pytest
import zarr

import fp8ufuncs as f8
import fp8ufuncs.dask
from command import refusal, run
from files import contents, model_weights, write_model
from fp8ufuncs._pipeline import workers
from reference_scales import awkward
from support import assert_codes

pytestmark = pytest.mark.slow
E4M3 = f8.fp8_e4m3fn


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch, rng, small_boxes):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("x.zarr", data=(x := awkward(rng, (45, 70))), chunks=(11, 24))
    return x


def files_of(folder):
    return {path.relative_to(folder): data for path, data in contents(folder).items()}


def assert_same_as_without(address, folder, command, source, out, *flags):
    alone = run(command, source, f"alone-{out}", *flags)
    shared = run(command, source, out, *flags, "--scheduler", address)
    assert shared["tensors"] == alone["tensors"]
    assert files_of(folder / out) == files_of(folder / f"alone-{out}") != {}
    assert not any(folder.glob(".*"))


@pytest.mark.parametrize(
    "scale", ["row", pytest.param("tensor", marks=pytest.mark.exhaustive), "block:8x16"]
)
def test_zarr_by_chunks(tmp_path, client, scale):
    address = client.scheduler.address
    assert_same_as_without(address, tmp_path, "quantize", "x.zarr", "q.zarr", "--scale", scale)
    assert_same_as_without(address, tmp_path, "dequantize", "q.zarr", "back.zarr")
    assert_same_as_without(
        address, tmp_path, "requantize", "q.zarr", "r.zarr", "--format", "e4m3fnuz"
    )


def test_checkpoints_by_file_and_other_sources_by_tensor(tmp_path, client):
    write_model(tmp_path / "model", model_weights((8, 40)), shards=3)
    assert_same_as_without(client.scheduler.address, tmp_path, "quantize", "model", "q")
    assert_same_as_without(client.scheduler.address, tmp_path, "dequantize", "q", "back.zarr")


@pytest.mark.parametrize("flags", ["--format nvfp4", "--format e2m3fn --scale tensor"])
def test_packed_codes_and_a_search_by_chunks(tmp_path, client, rng, flags):
    zarr.create_array("y.zarr", data=rng.standard_normal((20, 45)), chunks=(11, 24))
    address, flags = client.scheduler.address, [*flags.split(), "--search"]
    assert_same_as_without(address, tmp_path, "quantize", "y.zarr", "q.zarr", *flags)
    assert_same_as_without(address, tmp_path, "requantize", "q.zarr", "r.zarr", "--format", "mxfp4")


class DiesOnce(distributed.WorkerPlugin):
    """Kills the first worker that is about to put a file in its place."""

    name = "dies-once"

    def __init__(self, marker):
        self.marker = marker

    def setup(self, worker):
        def watch(event, arguments):
            if event == "os.rename" and ".fp8ufuncs-" in str(arguments[0]):
                try:
                    self.marker.touch(exist_ok=False)
                except OSError:
                    return
                os._exit(9)

        sys.addaudithook(watch)


@pytest.mark.parametrize(("source", "out"), [("x.zarr", "q.zarr"), ("model", "q")])
def test_a_killed_worker_changes_nothing(tmp_path, client, source, out):
    write_model(tmp_path / "model", model_weights((8, 40)), shards=3)
    client.wait_for_workers(2)
    client.register_plugin(DiesOnce(tmp_path / "died"))
    assert_same_as_without(client.scheduler.address, tmp_path, "quantize", source, out)
    client.unregister_worker_plugin(DiesOnce.name)
    assert (tmp_path / "died").exists()


def test_lazy_arrays_go_to_zarr(tmp_path, client, x):
    options = {"rounding": "stochastic", "rng": 1}
    codes, _ = f8.dask.quantize(da.from_zarr(tmp_path / "x.zarr"), E4M3, **options)
    target = zarr.create_array(tmp_path / "codes.zarr", shape=x.shape, dtype=E4M3, chunks=(11, 24))
    client.compute(da.store(codes, target, lock=False, compute=False), sync=True)
    assert_codes(target[:], f8.quantize(x, E4M3, **options).codes)


def test_local_workers_are_silent_and_errors_are_one_line(tmp_path):
    def command(*words):
        words = [sys.executable, "-m", "fp8ufuncs", "quantize", *words, "--scheduler", "local"]
        environment = os.environ | {"FP8UFUNCS_NUM_THREADS": "2"}
        return subprocess.run(words, capture_output=True, text=True, env=environment)

    done = command("x.zarr", "q.zarr")
    assert (done.returncode, done.stderr) == (0, "")
    (tmp_path / "x.zarr/c/1/1").write_bytes(b"damage")
    failed = command("x.zarr", "r.zarr")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "'x' cannot be read" in failed.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["q.zarr", "x.zarr"]


def test_no_scheduler(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{ours.getsockname()[1]}", "nonsense://"):
            error = refusal("quantize", "x.zarr", "q.zarr", "--scheduler", address)
            assert f"{address}: no Dask scheduler" in error
