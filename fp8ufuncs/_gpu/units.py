"""The table of matrix units. docs/matrix-units.md states the rule that these parameters fill in."""

import math
from dataclasses import KW_ONLY, dataclass

from .._base.formats import FORMATS
from .._base.known_dtypes import DTYPES, Descriptor
from .._base.modes import Rounding


@dataclass(frozen=True)
class Unit:
    """How one kind of GPU adds up fp8 products.

    `formats` are the two that it takes, and `least_exponents` the exponent that it gives the
    subnormals of each. It adds `step` products at a time. `groups` and `passes` list the places in
    a step that it takes together.

    It keeps `product_bits` below the greatest exponent of the products, or `accumulator_bits` below
    that of the accumulator if those are fewer, and `sum_bits` below that of the sum. It drops the
    others by `rounding`, or within a group by `group_rounding`. An accumulator whose exponent is
    more than `accumulator_reach` below that of the products counts as zero.

    `nan` is the bits of the NaN that it writes, and `keeps_nan` says whether a NaN in the
    accumulator keeps its own. `evidence` says how much of this real GPUs have confirmed.
    """

    name: str
    _: KW_ONLY
    instruction: str
    formats: tuple[Descriptor, Descriptor]
    least_exponents: tuple[int, int]
    step: int
    product_bits: int
    accumulator_bits: int
    sum_bits: float
    accumulator_reach: float = math.inf
    rounding: Rounding = "toward_zero"
    groups: tuple[tuple[int, ...], ...] = ()
    group_rounding: Rounding | None = None
    adds_groups_first: bool = False
    passes: tuple[tuple[int, ...], ...] = ()
    nan: int = 0x7FFFFFFF
    keeps_nan: bool = False
    evidence: str


def _in_turns(step: int, run: int) -> tuple[tuple[int, ...], ...]:
    """Deals the places of a step to two parts, `run` at a time."""
    return tuple(tuple(k for k in range(step) if k // run % 2 == part) for part in (0, 1))


_OCP = DTYPES[FORMATS["e4m3fn"]], DTYPES[FORMATS["e5m2"]]
_FNUZ = DTYPES[FORMATS["e4m3fnuz"]], DTYPES[FORMATS["e5m2fnuz"]]
_TAME = "They have one format at a time, bell-shaped values and no Inf or NaN."

UNITS = {
    unit.name: unit
    for unit in (
        Unit(
            "gfx940",
            instruction="v_mfma",
            formats=_FNUZ,
            least_exponents=(-7, -15),
            step=16,
            product_bits=24,
            accumulator_bits=32,
            accumulator_reach=25,
            sum_bits=31,
            rounding="toward_negative",
            groups=_in_turns(16, 1),
            group_rounding="toward_zero",
            adds_groups_first=True,
            nan=0xFFC00000,
            evidence="It reproduces 84 published results from an MI300X, in all four pairs of "
            "formats. They cannot fix accumulator_bits, accumulator_reach, sum_bits or "
            "adds_groups_first, which come from AMD's emulator rocjitsu.",
        ),
        Unit(
            "gfx12",
            instruction="v_wmma",
            formats=_OCP,
            least_exponents=(-6, -14),
            step=8,
            product_bits=24,
            accumulator_bits=26,
            accumulator_reach=24,
            sum_bits=math.inf,
            rounding="toward_negative",
            groups=_in_turns(8, 4),
            group_rounding="toward_negative",
            nan=0xFFC00A3D,
            keeps_nan=True,
            evidence="It reproduces 1,569 published results from a gfx1201, in all four pairs of "
            "formats and with Inf and NaN. None has K above 16. The rule is that of AMD's "
            "emulator rocjitsu.",
        ),
        Unit(
            "sm89",
            instruction="mma.sync",
            formats=_OCP,
            least_exponents=(-6, -14),
            step=16,
            product_bits=13,
            accumulator_bits=13,
            sum_bits=13,
            evidence=f"It reproduces 10,000 published results from an Ada GPU. {_TAME} They have "
            "K = 32 and c from 0 to 1. The rest of the rule comes from the simulator MMA-Sim.",
        ),
        Unit(
            "sm90",
            instruction="wgmma",
            formats=_OCP,
            least_exponents=(-6, -14),
            step=32,
            product_bits=13,
            accumulator_bits=13,
            sum_bits=13,
            evidence=f"It reproduces 10,000 published results from an H100. {_TAME} They have "
            "K = 32 and c = 0, so none shows the accumulator. The rest of the rule comes from the "
            "simulator MMA-Sim.",
        ),
        Unit(
            "sm100_mma_sync",
            instruction="mma.sync",
            formats=_OCP,
            least_exponents=(-14, -14),  # it widens its factors to float16
            step=32,
            product_bits=25,
            accumulator_bits=25,
            sum_bits=23,
            passes=_in_turns(32, 2),
            evidence=f"It reproduces 10,000 published results from a B200. {_TAME} An exact sum "
            "that is rounded once fits all but one of them, so they say little. The two passes "
            "are what ptxas 12.8 and 13.5 emit.",
        ),
        Unit(
            "sm100_tcgen05",
            instruction="tcgen05.mma",
            formats=_OCP,
            least_exponents=(-6, -14),
            step=32,
            product_bits=25,
            accumulator_bits=25,
            sum_bits=23,
            evidence="No result from a GPU has confirmed it. The simulators MMA-Sim and "
            "MATLAB-tensor-core both give this rule.",
        ),
    )
}
OTHER_NAMES = {"gfx942": "gfx940"}
