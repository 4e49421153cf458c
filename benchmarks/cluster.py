"""Times the command on a 4 GB Zarr store, with one Dask worker and with two. Needs Linux."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import distributed
import numpy as np
import zarr

SHAPE, CHUNKS, ROUNDS = (2**20, 1024), (2**12, 1024), 3
CPUS = sorted(os.sched_getaffinity(0))


def write(path: Path) -> None:
    """Writes the source as a Zarr store, with Zarr's default compression."""
    array = zarr.create_array(path, shape=SHAPE, chunks=CHUNKS, dtype=np.float32)
    part = np.random.default_rng(0).standard_normal(CHUNKS, np.float32)
    for start in range(0, SHAPE[0], CHUNKS[0]):
        array[start : start + CHUNKS[0]] = part


def pin(cpu: int) -> None:
    """A worker stands for a machine with one CPU. Zarr's threads would use the other."""
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), [cpu])


def peak_memory() -> float:
    status = dict(
        line.split(":")
        for line in Path("/proc/self/status").read_text().splitlines()
        if line.startswith("Vm")
    )
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def run(source: Path, workers: int) -> tuple[float, float]:
    """Returns the seconds taken, and the most megabytes that any worker used."""
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=workers, host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(exec, "import fp8ufuncs._pipeline.zarr_output")
        for cpu, address in zip(CPUS, client.nthreads(), strict=False):
            client.run(pin, cpu, workers=[address])
        out = source.with_name("out.zarr")
        words = ["quantize", source, out, "--json", "--scheduler", cluster.scheduler_address]
        os.sync()
        summary = json.loads(subprocess.check_output([sys.executable, "-m", "fp8ufuncs", *words]))
        shutil.rmtree(out)
        return summary["total"]["seconds"], max(client.run(peak_memory).values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(source := Path(folder, "x.zarr"))
        rounds = [[run(source, workers) for workers in (1, 2)] for _ in range(ROUNDS)]
    for workers, results in enumerate(zip(*rounds, strict=True), 1):
        seconds, memory = zip(*results, strict=True)
        print(f"{workers} worker(s): {statistics.median(seconds):.1f} s, {max(memory):.0f} MB each")
    print(
        "Two are", ", ".join(f"{one / two:.2f}" for (one, _), (two, _) in rounds), "times as fast."
    )
