import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

OURS = "fp8ufuncs"
ROUNDS = 15
SECONDS_A_TURN = 0.02


@dataclass(frozen=True)
class Goal:
    """Our speed should be `ratio` times that of the fastest of these rivals."""

    ratio: float
    rivals: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    calls: dict[str, Callable[[], object]]
    expected: Callable[[], object]
    goals: tuple[Goal, ...] = ()
    tolerance: float = 0


@dataclass(frozen=True)
class Result:
    name: str
    size: int
    goals: tuple[Goal, ...]
    seconds: dict[str, list[float]]  # for each round

    def speed(self, name: str) -> float:
        """In billions of values a second."""
        return self.size / statistics.median(self.seconds[name]) / 1e9

    def ratio_to(self, rival: str) -> float:
        pairs = zip(self.seconds[rival], self.seconds[OURS], strict=True)
        return statistics.median(theirs / ours for theirs, ours in pairs)


def measure(case: Case) -> Result:
    """Checks our values, then lets the calls take turns, so that noise falls on all alike."""
    ours, expected = (
        np.asarray(call()).astype(float) for call in (case.calls[OURS], case.expected)
    )
    np.testing.assert_allclose(ours, expected, 0, case.tolerance, err_msg=case.name)

    repeats = {
        name: 1 + int(SECONDS_A_TURN / min(timeit.repeat(call, number=1, repeat=3)))
        for name, call in case.calls.items()
    }
    seconds: dict[str, list[float]] = {name: [] for name in case.calls}
    for _ in range(ROUNDS):
        for name, call in case.calls.items():
            seconds[name].append(timeit.timeit(call, number=repeats[name]) / repeats[name])
    return Result(case.name, case.size, case.goals, seconds)
