"""Times `fp8ufuncs quantize` beside `cp`, and finds its peak memory. Needs Linux and 10 GB."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

from .processes import COMMAND, timed

COLUMNS, ROWS, ROUNDS = 4096, 2**17, 5  # 2.1 GB of float32
QUANTIZE = [*COMMAND, "quantize"]


def write(path: Path, rows: int, columns: int = COLUMNS, *, fortran_order: bool = False) -> Path:
    """Past 2.1 GB the file is sparse, so it reads as zeros."""
    part = np.random.default_rng(0).standard_normal((256, COLUMNS), np.float32)
    header = {"descr": "<f4", "fortran_order": fortran_order, "shape": (rows, columns)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        end = file.tell() + 4 * rows * columns
        for _ in range(min(rows * columns, ROWS * COLUMNS) // part.size):
            file.write(part)
        file.truncate(end)
    return path


def run(command: list[str], source: Path, *flags: str) -> tuple[float, float]:
    destination = source.with_name("out.safetensors")
    found = timed(*command, source, destination, *flags)
    destination.unlink()
    return found


def measure(name: str, source: Path, large: Path | None, tiny: Path, scale: str) -> None:
    rounds = []
    for _ in range(ROUNDS):
        (copying, _), (start_up, _) = run(["cp"], source), run(QUANTIZE, tiny)
        seconds, memory = run(QUANTIZE, source, "--scale", scale)
        rounds.append((seconds - start_up, copying, (seconds - start_up) / copying, memory))
    seconds, copying, ratio, memory = map(statistics.median, zip(*rounds, strict=True))
    more = f"{run(QUANTIZE, large, '--scale', scale)[1]:.0f} MB" if large else ""
    print(
        f"| {name} | {seconds:.2f} s | {copying:.2f} s | {ratio:.2f} | {memory:.0f} MB | {more} |",
        flush=True,
    )


with tempfile.TemporaryDirectory() as folder:
    source, tiny = write(Path(folder, "x.npy"), ROWS), write(Path(folder, "tiny.npy"), 1)
    large = write(Path(folder, "large.npy"), 10 * ROWS)
    print("| Job | Time | `cp` | Ratio | Memory | Memory at 21 GB |\n" + "| --- " * 6 + "|")
    for scale in ("row", "tensor", "block:128x128", "mx"):
        measure(f"`--scale {scale}`", source, large, tiny, scale)
    for shape in ((ROWS, COLUMNS), (COLUMNS, ROWS)):
        write(source, *shape, fortran_order=True)
        measure("Fortran order, {:,} x {:,}".format(*shape), source, None, tiny, "row")
