"""The table of matrix units. docs/matrix-units.md states the rule that these parameters fill in."""

import math
from dataclasses import KW_ONLY, dataclass

from .._base.formats import FORMATS
from .._base.known_dtypes import DTYPES, Descriptor
from .._base.modes import Rounding


@dataclass(frozen=True)
class Unit:
    """How the matrix unit of one kind of GPU adds up products of fp8 values.

    ``f8.mma.units()`` returns these records, which cannot be changed. A unit adds a few products
    at a time to its accumulator, which is the float32 sum so far. It lines up these terms with the
    largest, and drops the low bits of each before it adds them. The exponent of a product is here
    the sum of the exponents of its two factors.

    Attributes
    ----------
    name : str
        The name to pass to ``f8.mma.matmul`` as ``unit``.
    instruction : str
        The GPU's instruction that the record models, such as "wgmma".
    formats : tuple of two dtypes
        The formats that the unit takes. Each matrix may have either.
    least_exponents : tuple of two ints
        For each of ``formats``, the least exponent that the unit gives a factor, such as a
        subnormal.
    step : int
        How many products the unit adds at a time.
    product_bits : int
        How many bits the terms keep below the greatest exponent of a step's products.
    accumulator_bits : int
        How many bits the terms keep below the accumulator's exponent. Of this limit and the one
        before, the one that keeps fewer bits applies.
    sum_bits : float
        How many bits a step's sum keeps below its own exponent, before it is rounded to float32.
        It is ``math.inf`` if the sum keeps them all.
    accumulator_reach : float
        The accumulator counts as zero if its exponent is more than this far below that of the
        largest product. It is ``math.inf`` if that never happens.
    rounding : str
        The direction in which bits are dropped: "toward_zero" or "toward_negative".
    groups : tuple of tuples of int
        The places in a step whose products are first summed as a group. It is empty if the unit
        has no groups.
    group_rounding : str or None
        The direction in which bits are dropped within a group.
    adds_groups_first : bool
        Whether the sums of the groups are added together before they meet the accumulator.
    passes : tuple of tuples of int
        The places in a step that each pass takes. The passes run in turn from zero, and their
        result is then added to the accumulator in float32. It is empty if a step has one pass.
    nan : int
        The bits of the float32 NaN that the unit writes.
    keeps_nan : bool
        Whether a NaN in the accumulator keeps its own bits instead, but for being made quiet.
    evidence : str
        How much of this record results from real GPUs have confirmed.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> unit = f8.mma.units()["sm90"]
    >>> unit.instruction, unit.step, unit.product_bits
    ('wgmma', 32, 13)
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
    """Splits the places of a step into two parts, which take `run` places each in turn."""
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
