"""Times `nearest`, Parquet, `--update` and `survey`, and rewrites those parts of the manual.

`python -m benchmarks.datasets [SECTION...]`, with every library held to one thread. Needs Linux.
"""

import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import fp8ufuncs as f8

from .compare.timing import OURS, Goal, Result, take_turns
from .processes import COMMAND, timed
from .tables import write_sections

ROWS, WIDTH, K = 100_000, 384, 10
GROUP_ROWS, GROUPS, ROUNDS = 100_000, 13, 5
FLAT, FLAT_BY_BLAS, SCALAR = "flat", "flat by BLAS", "8-bit"
GOALS = {1: (1.2, (FLAT, SCALAR)), 16: (2.5, (FLAT, SCALAR)), 256: (1, (FLAT, FLAT_BY_BLAS))}
BLAS_KERNELS = {"avx2": "Haswell", "avx512": "SkylakeX", "avx512_vbmi": "SkylakeX"}
MEMORY = "NumPy uint8 max"
PYARROW = {
    "whole": "pq.write_table(pq.read_table(source, use_threads=False), destination)",
    "streamed": """if True:
        file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
        with pq.ParquetWriter(destination, file.schema_arrow) as writer:
            for batch in file.iter_batches(4096, use_threads=False):
                writer.write_batch(batch)
    """,
}


def unit_vectors(rows: int, seed: int = 0) -> np.ndarray:
    x = np.random.default_rng(seed).standard_normal((rows, WIDTH), np.float32)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def nearest_rows() -> Iterator[list[str]]:
    # faiss has an old OpenBLAS, which takes its slowest kernel on a CPU that it does not know.
    if kernel := BLAS_KERNELS.get(f8.runtime.target()):
        os.environ["OPENBLAS_CORETYPE"] = kernel
    import faiss

    def by_blas(index, queries):
        usual, faiss.cvar.distance_compute_blas_threshold = (
            faiss.cvar.distance_compute_blas_threshold,
            1,
        )
        index.search(queries, K)
        faiss.cvar.distance_compute_blas_threshold = usual

    x, queries, indexes = unit_vectors(ROWS), unit_vectors(256, 1), {}
    for name, kind in ("dot", faiss.METRIC_INNER_PRODUCT), ("l2", faiss.METRIC_L2):
        scalar = faiss.IndexScalarQuantizer(WIDTH, faiss.ScalarQuantizer.QT_8bit, kind)
        indexes[name] = faiss.IndexFlat(WIDTH, kind), scalar
        for index in indexes[name]:
            index.train(x)
            index.add(x)
    jobs = [("e4m3fn", metric, count) for metric in ("dot", "cosine", "l2") for count in GOALS]
    others = "e3m4", "mxfp8", "mxfp6_e2m3", "mxfp4", "nvfp4"
    jobs += [(name, "dot", count) for name in others for count in (1, 16)]
    yield ["Format", "Metric", "Queries", OURS, FLAT, FLAT_BY_BLAS, SCALAR, MEMORY, "Ratio (goal)"]
    for name, metric, count in jobs:
        qa, some = f8.quantize(x, name, axis=0 if name[0] == "e" else None), queries[:count]
        flat, scalar = indexes.get(metric, indexes["dot"])  # unit vectors have that cosine
        calls = {
            OURS: partial(f8.nearest, qa, some, K, metric=metric),
            FLAT: partial(flat.search, some, K),
            FLAT_BY_BLAS: partial(by_blas, flat, some),
            SCALAR: partial(scalar.search, some, K),
        }
        if count == 1:
            calls[MEMORY] = qa.packed.max
        assert (calls[OURS]()[1][:, :1] == calls[FLAT]()[1]).any(axis=1).all()
        seconds = take_turns(calls, 15)
        times = [f"{1e3 * statistics.median(each):.1f} ms" for each in seconds.values()]
        verdict = Result(name, x.size, (), seconds).verdict(Goal(*GOALS[count]))
        yield [name, metric, str(count), *times, *[""] * (count > 1), verdict]


def write_table(path: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def group(index: int) -> pa.Table:
        ids, x = np.arange(GROUP_ROWS) + index * GROUP_ROWS, unit_vectors(GROUP_ROWS, index)
        texts = [f"The text of document {each}, which is one line long." for each in ids]
        vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), WIDTH).cast(pa.list_(pa.float32()))
        return pa.table({"id": ids, "text": texts, "embedding": vectors})

    with pq.ParquetWriter(path, group(0).schema) as writer:
        for index in range(GROUPS):
            writer.write_table(group(index))


def made_table(folder: Path) -> Path:
    """Another process makes the table, or its memory would count in the peaks of later jobs."""
    code = f"from {__spec__.name} import write_table; write_table('{folder}/table.parquet')"
    timed(sys.executable, "-c", code)
    return folder / "table.parquet"


def parquet_rows() -> Iterator[list[str]]:
    start = "import sys, pyarrow.parquet as pq; _, source, destination = sys.argv\n"
    jobs = {f"pyarrow, {name}": [sys.executable, "-c", start + c] for name, c in PYARROW.items()}
    rivals = list(jobs)
    jobs |= {
        f"`quantize --format {name}`": [*COMMAND, "quantize", "--format", name]
        for name in ("e4m3fn", "mxfp4", "nvfp4")
    }
    with tempfile.TemporaryDirectory() as folder:
        source, found = made_table(Path(folder)), {name: [] for name in jobs}
        for _ in range(ROUNDS):
            for name, words in jobs.items():
                found[name].append(timed(*words, source, out := Path(folder, "out.parquet")))
                out.unlink()
    yield ["Job", "Time", "Peak memory", *(f"Speed beside {name}" for name in rivals)]
    for name, runs in found.items():
        seconds, megabytes = zip(*runs, strict=True)
        ratios = [np.median(np.array(found[rival])[:, 0] / seconds) for rival in rivals]
        cells = [f"{statistics.median(seconds):.1f} s", f"{max(megabytes):,.0f} MB"]
        yield [name, *cells, *(f"{ratio:.2f}x" for ratio in ratios)]


def bytes_read() -> int:
    """The bytes that this process and its finished children have read, cached or not."""
    return int(Path("/proc/self/io").read_text().split()[1])


def uncached(path: Path) -> None:
    os.sync()
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def folder_rows() -> Iterator[list[str]]:
    def row(name: str, *words: object) -> list[str]:
        before, (seconds, megabytes) = bytes_read(), timed(*COMMAND, *words)
        return [
            name,
            f"{seconds:.1f} s",
            f"{(bytes_read() - before) / 1e6:,.0f} MB",
            f"{megabytes:.0f} MB",
        ]

    yield ["Job", "Time", "Bytes read", "Peak memory"]
    with tempfile.TemporaryDirectory() as name:
        (shards := (folder := Path(name)) / "shards").mkdir()
        table = made_table(folder)
        for index in range(10):
            shutil.copyfile(table, shards / f"{index}.parquet")
        np.save(folder / "tiny.npy", np.ones(1))
        yield row("Start-up: `inspect` of one value", "inspect", folder / "tiny.npy")
        for path in shards.iterdir():
            uncached(path)
        yield row("`survey`, 20 GB in 10 Parquet files", "survey", shards)
        for path in sorted(shards.iterdir())[2:]:
            path.unlink()
        update = "quantize", shards, folder / "out", "--update", "--kind", "parquet"
        yield row("`--update`, 2 new files of 2 GB", *update)
        yield row("`--update`, nothing changed", *update)
        with (path := folder / "x.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (13_000_000, WIDTH)}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(unit_vectors(10_000, seed).data for seed in range(1300))
        uncached(path)
        yield row("`survey`, one `.npy` of 20 GB", "survey", path)


SECTIONS = {"parquet": parquet_rows, "folders": folder_rows, "nearest": nearest_rows}


def main(*chosen: str) -> None:
    write_sections(
        {name: SECTIONS[name] for name in chosen or SECTIONS}, "numpy", "pyarrow", "faiss-cpu"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
