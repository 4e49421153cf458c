"""How time, memory and open files grow with awkward sources. Needs Linux and 3 GB.

Arguments pick the cases whose names hold one of them.
"""

import contextlib
import io
import json
import multiprocessing
import os
import re
import resource
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fp8ufuncs as f8
from fp8ufuncs._cli.main import main

ROUNDS, LONG_COLUMN = 3, 2**21
MOST_GROWTH, MOST_MEGABYTES, MOST_OPEN_FILES = 13, 300, 256


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def write_chunked(path: Path, x: np.ndarray, chunks: tuple[int, ...]) -> None:
    if path.suffix == ".zarr":
        import zarr

        zarr.create_array(path, data=x, chunks=chunks)
        return
    import h5py

    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", x.shape, x.dtype, chunks=chunks)
        for start in range(0, len(x), step := 1000 * chunks[0]):
            dataset[start : start + step] = x[start : start + step]


def column_chunks(path: Path, columns: int) -> None:
    write_chunked(path, normal(LONG_COLUMN, columns), (LONG_COLUMN, 1))


def row_chunks(path: Path, rows: int) -> None:
    write_chunked(path, normal(rows, 4), (1, 4))


def npz_members(path: Path, count: int) -> None:
    np.savez(path, *normal(count, 4, 4))


def npy_files(path: Path, count: int) -> None:
    path.mkdir()
    for index, x in enumerate(normal(count, 4, 4)):
        np.save(path / f"{index}.npy", x)


def hdf5_datasets(path: Path, count: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.update({str(index): x for index, x in enumerate(normal(count, 4, 4))})


def virtual_parts(path: Path, count: int) -> None:
    import h5py

    layout = h5py.VirtualLayout((count, 4, 4), np.float32)
    for index, x in enumerate(normal(count, 4, 4)):
        with h5py.File(path.with_name(f"{index}.h5"), "w") as file:
            file["x"] = x
        layout[index] = h5py.VirtualSource(f"{index}.h5", "x", x.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)


def zarr_arrays(path: Path, count: int) -> None:
    import zarr

    for index, x in enumerate(normal(count, 4, 4)):
        zarr.create_array(path, name=str(index), data=x)


def row_groups(path: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"x": list(normal(4 * count, 4))}), path, row_group_size=4)


def cast_model(path: Path, count: int) -> None:
    path.mkdir()
    (path / "config.json").write_text(json.dumps({"model_type": "llama"}))
    weights = normal(count, 4, 4).astype(f8.fp8_e4m3fn)
    f8.save(path / "model.safetensors", {f"{i}.weight": x for i, x in enumerate(weights)})


def command(name: str, destination: str, source: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        status = main([name, str(source), str(source.with_name(destination))])
    assert status == 0, source


def load(source: Path) -> None:
    assert all(np.isfinite(each).all() for each in dict(f8.load(source)).values())


quantize, to_zarr = (partial(command, "quantize", name) for name in ("out.safetensors", "out.zarr"))
dequantize = partial(command, "dequantize", "out")
# Each case has the source's name, the function that makes it, the smaller count, and the job.
CASES = {
    "HDF5, columns of 2^21 in a chunk each": ("x.h5", column_chunks, 9, quantize),
    "Zarr, columns of 2^21 in a chunk each": ("x.zarr", column_chunks, 9, quantize),
    "The same, written to Zarr": ("x.zarr", column_chunks, 9, to_zarr),
    "HDF5, rows of 4 in a chunk each": ("x.h5", row_chunks, 100_000, quantize),
    "Zarr, rows of 4 in a chunk each": ("x.zarr", row_chunks, 1000, quantize),
    "Members of a `.npz`": ("x.npz", npz_members, 1000, quantize),
    "Members of a `.npz`, with `f8.load`": ("x.npz", npz_members, 1000, load),
    "`.npy` files in a folder": ("x", npy_files, 1100, quantize),
    "`.npy` files in a folder, with `f8.load`": ("x", npy_files, 1100, load),
    "Datasets of an HDF5 file": ("x.h5", hdf5_datasets, 500, quantize),
    "Parts of an HDF5 virtual dataset": ("x.h5", virtual_parts, 200, quantize),
    "Arrays of a Zarr store": ("x.zarr", zarr_arrays, 100, quantize),
    "Row groups of a Parquet file": ("x.parquet", row_groups, 1000, quantize),
    "Weights of a model, with `dequantize`": ("x", cast_model, 1000, dequantize),
}


def measured(job: Callable[[Path], None], tiny: Path, source: Path) -> tuple[float, float, int]:
    """Seconds, peak resident megabytes, and the most open files seen at once."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_OPEN_FILES, MOST_OPEN_FILES))
    job(tiny)  # so that imports are not timed
    counts, is_done = [0], threading.Event()

    def count_open_files() -> None:
        while not is_done.wait(0.01):
            counts.append(len(list(Path("/proc/self/fd").iterdir())))

    threading.Thread(target=count_open_files, daemon=True).start()
    start = time.perf_counter()
    job(source)
    seconds = time.perf_counter() - start
    is_done.set()
    for out in (*tiny.parent.glob("out*"), *source.parent.glob("out*")):
        shutil.rmtree(out) if out.is_dir() else out.unlink()
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(kilobytes) * 1024 / 1e6, max(counts)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    os.sync()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def table_row(title: str, folder: Path) -> str:
    name, write, count, job = CASES[title]
    tiny, *sources = [folder / str(size) / name for size in (1, count, 10 * count)]
    for path in (tiny, *sources):
        path.parent.mkdir()
        in_new_process(write, path, int(path.parent.name))
    rounds = [
        [in_new_process(measured, job, tiny, each) for each in sources] for _ in range(ROUNDS)
    ]
    small, large = (statistics.median(pair[side][0] for pair in rounds) for side in (0, 1))
    growth = statistics.median(more[0] / less[0] for less, more in rounds)
    memory = [max(pair[side][1] for pair in rounds) for side in (0, 1)]
    files = [max(pair[side][2] for pair in rounds) for side in (0, 1)]
    missed = " (**missed**)"
    cells = [
        title,
        f"{count:,}",
        f"{small:.2f} s, {large:.2f} s",
        f"{growth:.1f}{missed * (growth > MOST_GROWTH)}",
        f"{memory[0]:.0f} MB, {memory[1]:.0f} MB{missed * (max(memory) > MOST_MEGABYTES)}",
        f"{files[0]}, {files[1]}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Source | Count | Time | Growth | Peak memory | Open files |\n" + "| --- " * 6 + "|")
    for title in CASES:
        if any(word in title for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                print(table_row(title, Path(folder)), flush=True)
