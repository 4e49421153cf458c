import statistics
import timeit
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

import fp8ufuncs as f8

OURS = "fp8ufuncs"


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
        """The speed of one call, in billions of values a second."""
        return self.size / statistics.median(self.seconds[name]) / 1e9

    def ratio_to(self, rival: str) -> float:
        return median_ratio(self.seconds[rival], self.seconds[OURS])

    def verdict(self, goal: Goal) -> str:
        rival = max((name for name in goal.rivals if name in self.seconds), key=self.speed)
        ratio = self.ratio_to(rival)
        return f"{ratio:.2f}x {rival} ({goal.ratio}{'' if ratio >= goal.ratio else ', **missed**'})"

    def beside(self, rival: str) -> list[str]:
        """The name, our speed, one rival's, and the ratio."""
        ratio = "; ".join(map(self.verdict, self.goals)) or f"{self.ratio_to(rival):.2f}x {rival}"
        return [self.name, *(f"{self.speed(name):.3g}" for name in (OURS, rival)), ratio]

    def cells(self, peers: tuple[str, ...]) -> list[str]:
        """Our speed, each peer's, all the others, and the ratios."""
        speeds = {name: f"{self.speed(name):.3g}" for name in self.seconds}
        columns = [speeds.pop(name, "") for name in (OURS, *peers)]
        others = "; ".join(f"{speed} {name}" for name, speed in speeds.items())
        return [*columns, others, "; ".join(map(self.verdict, self.goals))]


def median_ratio(first: list[float], second: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(first, second, strict=True))


def take_turns(
    calls: Mapping[str, Callable[[], object]], rounds: int = 15, turn: float = 0.02
) -> dict[str, list[float]]:
    """Each call's seconds in each round. The calls take turns, so that noise affects all alike."""
    repeats = {
        name: 1 + int(turn / min(timeit.repeat(call, number=1, repeat=3)))
        for name, call in calls.items()
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            seconds[name].append(timeit.timeit(call, number=repeats[name]) / repeats[name])
    return seconds


def extra_megabytes(call: Callable[[], np.ndarray]) -> float:
    """The peak of what Python and NumPy allocate, less the result."""
    tracemalloc.start()
    size = call().nbytes
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - size) / 1e6


def values_of(result: object) -> np.ndarray:
    return np.asarray(result[...] if isinstance(result, f8.QuantizedArray) else result).astype(
        float
    )


def measure(case: Case) -> Result:
    """Checks that our result is right, and then times the calls."""
    ours, expected = (values_of(call()) for call in (case.calls[OURS], case.expected))
    np.testing.assert_allclose(ours, expected, 0, case.tolerance, err_msg=case.name)
    return Result(case.name, case.size, case.goals, take_turns(case.calls))
