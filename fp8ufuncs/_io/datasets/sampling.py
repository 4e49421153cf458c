"""Where to read a sample, so that it stands for the whole."""

import numpy as np
from numpy.typing import NDArray

READ_FOR_EACH_KEPT = 32  # rows read for each one sampled, where a file is decoded in large parts
_SHORTEST_RUN = 4  # rows


def spread_places(size: int, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Picks a random index in each of `count` equal parts of `range(size)`; `count` <= `size`."""
    edges = np.array([size * part // count for part in range(count + 1)])
    return rng.integers(edges[:-1], edges[1:])


def spread_runs(
    size: int, count: int, rng: np.random.Generator, most_runs: int | None = None
) -> list[slice]:
    """Runs that do not overlap, and hold about `count` of `size` rows."""
    if count >= size:
        return [slice(0, size)]
    runs = max(min(count // _SHORTEST_RUN, count if most_runs is None else most_runs), 1)
    length = count // runs
    starts = length * spread_places(size // length, runs, rng)
    return [slice(start, start + length) for start in starts.tolist()]
