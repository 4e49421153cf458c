"""Works out how a kernel turned its inputs into codes, and says how sure that is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.formats import Format
from .._native.engine import DefaultModes
from .clues import looks_random, odd_scale
from .doubts import allowed_codes, doubts, rivals_by_field
from .dump import IN_ORDER, ORDERS, VIAS, Dump
from .explanation import TOPICS, Explanation, explanation, listed
from .keys import divided
from .rules import rules_of
from .search import CODES_FOR_A_MISMATCH, Candidate, Ties, plain_cast, search
from .values import counted, number, with_code

_MOST_LISTED, _MOST_SHOWN = 1000, 5
_EVIDENCE_FOR_A_MISMATCH = 5
_NOT_RANDOM = (
    "Each code is a neighbour of its input, but inputs do not go up and down as chance would "
    "have it. The seed may be constant, or the rounding may not be stochastic."
)


def diagnose(x: ArrayLike, codes: ArrayLike) -> list[Explanation]:
    """Work out how a kernel converted some values to fp8, fp6 or fp4, from its inputs and outputs.

    The search covers every format, every rounding and overflow mode, subnormal results that were
    flushed to zero, a first rounding to float16 or bfloat16, a scale that is a power of two, and
    every order of the bytes in a 32-bit word.

    Parameters
    ----------
    x : array_like
        The kernel's inputs, as real numbers. Those of ``edge_cases`` leave the least in doubt.
    codes : array_like
        The kernel's output, with one byte for each input, in C order. It may be integers of 8, 16
        or 32 bits, or an fp8, fp6 or fp4 array. Pass packed fp6 and fp4 through ``unpack`` first.

    Returns
    -------
    list of Explanation
        The explanations that leave the fewest codes unexplained, with the simplest first. The list
        is never empty. Printing it gives a report, which says whether anything fits, what the data
        cannot tell apart, and which further inputs would settle that.

    Raises
    ------
    TypeError
        If ``x`` does not hold real numbers, or ``codes`` has another type.
    ValueError
        If there is not one byte for each input, apart from padding that fills up the last word.

    Examples
    --------
    This kernel truncates, where it should round to nearest:

    >>> import fp8ufuncs as f8
    >>> x = f8.edge_cases(f8.fp8_e4m3fn)
    >>> codes = f8.convert(x, f8.fp8_e4m3fn, rounding="toward_zero", overflow="saturate")
    >>> found = f8.diagnose(x, codes)
    >>> print(found)  # doctest: +NORMALIZE_WHITESPACE
    A kernel that converted to fp8_e4m3fn with toward_zero rounding and saturate overflow
    explains all 3,576 codes.
    >>> found[0].rounding, found[0].mismatches
    ('toward_zero', 0)
    """
    report = Report(x, codes)
    found = _Explanations(report.explanations)
    found._report = report
    return found


class _Explanations(list[Explanation]):
    """A list that prints as its report."""

    _report: Report

    def __repr__(self) -> str:
        return str(self._report)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Makes IPython show the report too, where it would otherwise show a list."""
        printer.text(repr(self))


@contextmanager
def _plain_arithmetic() -> Iterator[None]:
    """Silences NumPy's warnings, since NaN and overflow are data here, and keeps subnormals."""
    with DefaultModes(), np.errstate(all="ignore"):
        yield


class Unexplained(NamedTuple):
    position: tuple[int, ...]
    input: float
    code: int
    expected: list[int]


class Report:
    """The explanations of a dump, with notes and doubts about them. It keeps none of the data."""

    @_plain_arithmetic()
    def __init__(self, x: ArrayLike, codes: ArrayLike) -> None:
        dump = Dump(x, codes)
        fixed, stochastic = search(dump)
        is_stochastic = _is_clearly_better(stochastic.mismatches, fixed.mismatches, dump.size)
        ties = stochastic if is_stochastic else fixed
        self._source, self.size = dump.source, dump.size
        paired, is_wrong = _judged(dump, ties.best)
        is_suspect = is_stochastic and not looks_random(ties.best, dump.x, paired)

        counts = np.bincount(paired.ravel(), minlength=256)
        evidence = int(counts[_is_evidence(ties.best.fmt)].sum())
        tolerated = min(dump.size // CODES_FOR_A_MISMATCH, evidence // _EVIDENCE_FOR_A_MISMATCH)
        self.fits = ties.mismatches <= (0 if is_suspect else tolerated)
        if not self.fits and (plain := plain_cast(dump)).mismatches <= 2 * ties.mismatches:
            ties = plain  # an intricate guess that does little better would only mislead
            paired, is_wrong = _judged(dump, ties.best)
        self._best = ties.best
        self._rivals = rivals_by_field(ties) if self.fits else {}
        self.unexplained = list(_first_unexplained(dump, ties.best, paired, is_wrong))

        caveats = ["its choices do not look random"] * (self.fits and is_suspect)
        if self._rivals:
            topics = listed([TOPICS[field][0] for field in self._rivals])
            caveats.append(f"the data leaves {topics} open")
        self.explanations = self._worded(ties, caveats)
        self.notes = []
        if self.fits and is_stochastic and fixed.mismatches <= tolerated:
            self.explanations += (runners_up := self._worded(fixed, []))
            self.notes.append(f"Another reading is close. {runners_up[0]}")
        if not self.fits:
            self.notes.append(_other_cause(dump, _in_order(dump)))
        elif is_suspect:
            self.notes += [_NOT_RANDOM, _other_cause(dump, paired)]
        elif (label := dump.label) and label is not ties.best.fmt:
            self.notes.append(f"The codes are labelled {label.name}, which may be the mistake.")
        if 1 < dump.size == counts.max():
            self.notes.append(f"Every code is {paired.flat[0]:02X}: check that the kernel ran.")

    def _worded(self, ties: Ties, caveats: list[str]) -> list[Explanation]:
        codes, missed = counted(self.size, "code"), f"{ties.mismatches:,}"
        if not self.fits:
            frame = f"Nothing fits: a kernel that {{}} would leave {missed} of {codes} unexplained"
        elif ties.mismatches:
            frame = f"A kernel that {{}} explains all but {missed} of the {codes}"
        else:
            frame = "A kernel that {} explains " + (
                "the code" if self.size == 1 else f"all {codes}"
            )
        frame += f", though {' and '.join(caveats)}." if caveats else "."
        count = _MOST_LISTED if self.fits else 1
        return [explanation(each, ties.mismatches, frame) for each in ties.first(count)]

    @cached_property
    @_plain_arithmetic()
    def doubts(self) -> list[str]:
        return list(doubts(self._best, self._rivals, self._source))

    def __str__(self) -> str:
        if not self.size:
            return "There are no codes, so nothing can be told apart."
        lines = [str(self.explanations[0]), *self.notes]
        if self._rivals:
            lines.append("The data cannot tell this apart from:")
            lines += [f"  {line}" for line in self.doubts]
        if self.unexplained:
            lines.append("The first unexplained items:")
            lines += [f"  {self._described(item)}" for item in self.unexplained]
        return "\n".join(lines)

    def _described(self, item: Unexplained) -> str:
        values = self._best.fmt.values
        found, *wanted = (with_code(values[code], code) for code in (item.code, *item.expected))
        value = number(item.input, self._source)
        return f"{list(item.position)}: {value} gave {found}, not {listed(wanted, 'or')}"


def _is_clearly_better(stochastic: int, fixed: int, size: int) -> bool:
    """Whether stochastic rounding has so many fewer mismatches that it is to be believed.

    It allows two codes for each input, so by luck it explains some corrupt bytes too.
    """
    margin = min(3 * stochastic, size // 10) + 4 if stochastic else 0
    return fixed > stochastic + margin


def _is_evidence(fmt: Format) -> NDArray[np.bool_]:
    """For each code, whether explaining it supports a guess.

    The smallest and largest magnitudes do not, as any guess with a far-off scale explains them.
    """
    sizes = np.abs(fmt.values)
    return np.asarray((sizes > np.nanmin(sizes)) & (sizes < fmt.largest_value))


def _in_order(dump: Dump) -> NDArray[np.uint8]:
    return dump.codes_by_input(dump.body(IN_ORDER) + dump.tails(IN_ORDER)[0])


def _judged(dump: Dump, candidate: Candidate) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The code of each input, and whether the candidate fails to explain it."""
    order, exponent = ORDERS[candidate.order], candidate.exponent
    keys = divided(dump.keys(VIAS[candidate.via], exponent), exponent)
    ways = (dump.codes_by_input(dump.body(order) + tail) for tail in dump.tails(order))
    judged = ((each, ~rules_of(candidate.fmt).allows(keys, each, candidate.mode)) for each in ways)
    return min(judged, key=lambda each: np.count_nonzero(each[1]))


def _first_unexplained(
    dump: Dump, candidate: Candidate, codes: NDArray[np.uint8], is_wrong: NDArray[np.bool_]
) -> Iterator[Unexplained]:
    places = np.flatnonzero(is_wrong)[:_MOST_SHOWN]
    inputs, fmt = dump.x.take(places), candidate.fmt
    for place, value, allowed in zip(places, inputs, allowed_codes(candidate, inputs), strict=True):
        allowed &= ~np.isnan(fmt.values) | (np.arange(256) == fmt.nan_code)  # one NaN for them all
        index = tuple(map(int, np.unravel_index(place, dump.shape)))
        expected = np.flatnonzero(allowed).tolist()
        yield Unexplained(index, float(value), int(codes.flat[place]), expected)


def _other_cause(dump: Dump, codes: NDArray[np.uint8]) -> str:
    if found := odd_scale(dump.x, codes, dump.label):
        return (
            f"The codes are close to {found[0].name} with a scale of about {found[1]:.3g}, which "
            "is no power of two. If the kernel has such a scale, divide the inputs by it."
        )
    return (
        "Check that the inputs and the codes start at the same item and have the same layout, and "
        "divide the inputs by any scale that is no power of two or differs from block to block."
    )
