"""The ways to round and to overflow."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

Rounding: TypeAlias = Literal[
    "nearest_even",
    "nearest_away",
    "toward_zero",
    "toward_positive",
    "toward_negative",
    "stochastic",
]
Overflow: TypeAlias = Literal["nonfinite", "saturate", "saturate_finite", "raise"]

ROUNDINGS = get_args(Rounding)


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Mode:
    rounding: Rounding = "nearest_even"
    overflow: Overflow = "nonfinite"

    def __post_init__(self) -> None:
        check_choice("rounding", self.rounding, ROUNDINGS)
        check_choice("overflow", self.overflow, get_args(Overflow))

    @property
    def stochastic(self) -> bool:
        return self.rounding == "stochastic"

    @property
    def saturates(self) -> bool:
        return self.overflow in ("saturate", "saturate_finite")

    def stays_finite(self, negative: bool) -> bool:
        """Whether a finite value of this sign that is too large becomes the largest finite one."""
        inward = ("toward_zero", "toward_positive" if negative else "toward_negative")
        return self.saturates or (self.rounding in inward and self.overflow != "raise")


def random_key(rng: Any) -> int:
    """Draws the 64-bit key of a stochastic rounding. `rng` is anything that `default_rng` takes."""
    if rng is None:
        return int.from_bytes(os.urandom(8))
    return _key_of_seed(rng) if type(rng) is int else _draw_key(rng)


def _draw_key(rng: Any) -> int:
    # NumPy never changes a generator's raw stream. Some generators give only 32 bits in a draw.
    draw = np.random.default_rng(rng).bit_generator.random_raw
    return (draw() & 0xFFFFFFFF) << 32 | draw() & 0xFFFFFFFF


# Keys are cached because seeding a generator takes as long as converting 100,000 values.
_key_of_seed = lru_cache(64)(_draw_key)
