"""Finds the conversions that explain the most codes of a dump.

A setting is a format, a scale, a `Via` and a byte order. A sample of the words gives a lower bound
on the mismatches of every setting. The settings that this leaves in the race are then counted
exactly, on all the data and in all the modes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.formats import FORMATS, Format
from .._base.modes import ROUNDINGS
from .dump import ORDERS, VIA_FLOAT32, VIAS, WORD, Dump, Lane, Via
from .keys import BINADE, ONE, SIGN, is_scalable
from .rules import MODE_SHAPE, Flush, rules_of

ALL_FORMATS = list(FORMATS.values())
CODES_FOR_A_MISMATCH = 20  # an explanation nearly fits if it misses one code in this many
# The scales are all the powers of two that float32 holds, and their inverses.
_FARTHEST = 149
_EXPONENTS = np.arange(-_FARTHEST, _FARTHEST + 1)
_SAMPLED_WORDS = 128
# These limit the work where hardly any setting is better than the next, as when nothing fits.
_MOST_LOOKUPS, _FEWEST_SETTINGS = 4_000_000, 6
# If the best setting misses more than the first share of the sample, few settings are counted.
# If it misses more than the second, it is best only by chance, so only plain casts are counted.
_POOR, _HOPELESS = 0.125, 0.75
_EARLY_VIAS = [via for via in VIAS if not via.follows_scale]
_PLAIN_CASTS = np.array([[i, 0, 0, 0] for i, fmt in enumerate(ALL_FORMATS) if fmt.sign_bit == 0x80])
_LATE_VIA = len(_EARLY_VIAS)
_STOCHASTIC = ROUNDINGS.index("stochastic")
# For each order, whether each byte holds each input.
_LANES_IN_ORDERS = np.eye(WORD, dtype=np.float32)[ORDERS]


class Candidate(NamedTuple):
    """One guess at what a kernel did. Its first four fields are a setting, and the rest a mode.

    The scale is 2 to the power `exponent`. Each other field is an index into a table of choices,
    in which the simplest choice comes first.
    """

    format: int
    exponent: int
    via: int
    order: int
    rounding: int
    overflow: int
    flush: int

    @property
    def fmt(self) -> Format:
        return ALL_FORMATS[self.format]

    @property
    def mode(self) -> int:
        return int(np.ravel_multi_index((self.rounding, self.overflow, self.flush), MODE_SHAPE))


@dataclass(frozen=True)
class Ties:
    """Equally good candidates, one in each row, with the simplest first."""

    rows: NDArray[Any]
    mismatches: int

    def first(self, count: int) -> list[Candidate]:
        return [Candidate(*row) for row in self.rows[:count].tolist()]

    @property
    def best(self) -> Candidate:
        return self.first(1)[0]


def search(dump: Dump) -> tuple[Ties, Ties]:
    """The best candidates that are not stochastic, and the best that are."""
    settings = _contenders(dump)
    counts = _count(dump, settings)
    fixed = _ties(dump, settings, counts, is_stochastic=False)
    if 0 < fixed.mismatches <= dump.size // 5:
        # Rounding after the scale needs new keys for each scale, so only the leaders get a try.
        late = np.array([each._replace(via=_LATE_VIA)[:4] for each in fixed.first(50)])
        late = np.unique(late[late[:, 1] != 0], axis=0)[:_FEWEST_SETTINGS]
        settings, counts = np.vstack([settings, late]), np.vstack([counts, _count(dump, late)])
        fixed = _ties(dump, settings, counts, is_stochastic=False)
    return fixed, _ties(dump, settings, counts, is_stochastic=True)


def plain_cast(dump: Dump) -> Ties:
    """The candidate for an ordinary cast, to the codes' own format or else to the likeliest."""
    settings = _PLAIN_CASTS
    if dump.label:
        settings = np.array([[ALL_FORMATS.index(dump.label), 0, 0, 0]])
    counts = _count(dump, settings)[:, 0, 0, 0]
    return Ties(
        np.pad(settings[[counts.argmin()]], [(0, 0), (0, len(MODE_SHAPE))]), int(counts.min())
    )


def _sampled_words(dump: Dump) -> NDArray[np.intp]:
    """Picks a sample of the words.

    Half are evenly spaced. The rest cover unlike inputs, so that a sample is not just zeros.
    """
    keys = dump.words(dump.keys(VIAS[0]))
    if len(keys) <= _SAMPLED_WORDS:
        return np.arange(len(keys))
    places = np.full(2 * SIGN, -1)
    places[keys] = np.arange(len(keys))[:, None]
    unlike = places[places >= 0]
    steps = np.arange(half := _SAMPLED_WORDS // 2)
    return np.union1d(steps * len(keys) // half, unlike[steps * unlike.size // half])


def _lower_bounds(dump: Dump, words: NDArray[np.intp]) -> NDArray[np.float32]:
    """For each format, scale, via and order, how many codes of these words no mode explains."""
    # The axes are the via, the byte, the input and the word.
    keys = np.stack([dump.words(dump.keys(via))[words].T for via in _EARLY_VIAS])[:, None]
    codes = dump.words(dump.codes)[words].T[:, None]
    inputs = keys.shape[2]  # which are fewer than the bytes in a padded word
    shape = len(_EARLY_VIAS), WORD * inputs, _EXPONENTS.size + 1
    firsts = np.arange(shape[0] * shape[1]).reshape(-1, WORD, inputs, 1) * shape[2] + _FARTHEST
    lanes = _LANES_IN_ORDERS[..., :inputs].reshape(len(ORDERS), -1)

    # Each pair is explained over one range of scales, so the ranges' ends give every scale's count.
    def tally(exponents: NDArray[Any]) -> NDArray[np.intp]:
        cells = firsts + exponents.clip(-_FARTHEST, _FARTHEST + 1)
        return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)

    bounds = []
    for fmt in ALL_FORMATS:
        start, stop = rules_of(fmt).exponent_ranges(keys, codes)
        explained = (tally(start) - tally(np.maximum(start, stop))).cumsum(2)[..., :-1]
        bounds.append(lanes @ (words.size - explained).astype(np.float32))
    return np.ascontiguousarray(np.stack(bounds).transpose(0, 3, 1, 2))


def _has_effect(dump: Dump) -> NDArray[np.bool_]:
    """Whether each scale is worth trying with each format.

    Once every input overflows or becomes zero, scales that are further out give the same codes.
    """
    keys = dump.keys(VIAS[0])
    magnitudes = keys[is_scalable(keys)] & SIGN - 1
    if not magnitudes.size:
        return np.broadcast_to(np.abs(_EXPONENTS) <= 1, (len(ALL_FORMATS), _EXPONENTS.size))
    least, greatest = ((int(each) - ONE) // BINADE for each in (magnitudes.min(), magnitudes.max()))
    lows = [[min(least - np.frexp(fmt.largest_value)[1] - 1, -1)] for fmt in ALL_FORMATS]
    highs = [[max(greatest - fmt.unit_exponent + 3, 1)] for fmt in ALL_FORMATS]
    return (np.array(lows) <= _EXPONENTS) & (np.array(highs) >= _EXPONENTS)


def _contenders(dump: Dump) -> NDArray[Any]:
    """The settings that are worth counting, one in each row."""
    words = _sampled_words(dump)
    bounds = _lower_bounds(dump, words)
    bounds[~_has_effect(dump)] = np.inf
    if dump.source != np.float64:
        bounds[:, :, VIAS.index(VIA_FLOAT32)] = np.inf

    def within(limit: float) -> NDArray[Any]:
        places = np.unravel_index(np.flatnonzero(bounds <= limit), bounds.shape)
        found = np.stack(places, 1)
        found[:, 1] -= _FARTHEST
        with_modes = np.pad(found, [(0, 0), (0, len(MODE_SHAPE))])
        return found[np.lexsort((_intricacy(dump, with_modes), bounds[places]))]

    least, sampled = float(bounds.min()), dump.words(dump.x)[words].size
    if least > _HOPELESS * sampled:
        return _PLAIN_CASTS
    leader = within(least)[:1]
    _, exponent, via, order = leader[0].tolist()
    lanes = dump.body(ORDERS[order]) + dump.tails(ORDERS[order])[0]
    lookups = sum(dump.tally(VIAS[via], exponent, lane)[0].size for lane in lanes)
    is_poor = least > max(sampled * _POOR, 2 * WORD)
    most = _FEWEST_SETTINGS if is_poor else max(_MOST_LOOKUPS // (lookups + 1), _FEWEST_SETTINGS)
    # A setting cannot win if the sample alone gives it more mismatches than the leader has in all.
    # Nor is it likely to if the sample gives it far more than another.
    limit = min(np.delete(_count(dump, leader), _STOCHASTIC, 1).min(), least + 8 + 3 * least**0.5)
    if most < np.count_nonzero(bounds <= limit):
        limit = np.partition(bounds, most, axis=None)[most]
    return within(limit)[:most]


def _count(dump: Dump, settings: NDArray[Any]) -> NDArray[np.int64]:
    """Counts mismatches in all the data, by setting, rounding, overflow and flushing."""
    counts = np.empty((len(settings), np.prod(MODE_SHAPE)), np.int64)
    formats, exponents, vias, orders = settings.T
    # Settings that share their keys and their rules are counted together.
    batches = np.stack([formats, vias, np.where(vias == _LATE_VIA, exponents, 0)], 1)
    by_batch = np.lexsort(batches.T)
    starts = np.flatnonzero(np.diff(batches[by_batch], axis=0).any(1)) + 1
    for rows in filter(len, np.split(by_batch, starts)):
        fmt, via = ALL_FORMATS[formats[rows[0]]], VIAS[vias[rows[0]]]
        counts[rows] = _count_batch(dump, fmt, via, exponents[rows], orders[rows])
    return counts.reshape(-1, *MODE_SHAPE)


def _count_batch(
    dump: Dump, fmt: Format, via: Via, exponents: NDArray[Any], orders: NDArray[Any]
) -> NDArray[np.int64]:
    distinct, places = np.unique(exponents, return_inverse=True)
    nothing = np.zeros((distinct.size, np.prod(MODE_SHAPE)), np.int64)

    @cache
    def in_lane(lane: Lane) -> NDArray[np.int64]:
        return rules_of(fmt).mismatches(*dump.tally(via, int(distinct[0]), lane), distinct)

    def in_lanes(lanes: list[Lane]) -> NDArray[np.int64]:
        return sum(map(in_lane, lanes), nothing)

    counts = nothing[places]
    for index in set(orders.tolist()):
        tail = np.min([in_lanes(way) for way in dump.tails(ORDERS[index])], axis=0)
        totals = in_lanes(dump.body(ORDERS[index])) + tail
        counts[orders == index] = totals[places[orders == index]]
    return counts


def _ties(
    dump: Dump, settings: NDArray[Any], counts: NDArray[np.int64], *, is_stochastic: bool
) -> Ties:
    is_wanted = (np.arange(len(ROUNDINGS)) == _STOCHASTIC)[:, None, None] == is_stochastic
    # An Explanation has no field for rounding after the scale, or for flushing to +0. So these two
    # variants count only if they nearly fit, and they lose every tie.
    is_late = (settings[:, 2] == _LATE_VIA)[:, None, None, None]
    variants = is_late.astype(np.int8) + (np.arange(len(Flush)) == Flush.POSITIVE_ZERO)
    is_wanted = is_wanted & ((variants == 0) | (counts <= dump.size // CODES_FOR_A_MISMATCH))
    least = counts.min(where=is_wanted, initial=dump.size)
    is_wanted &= counts == least
    is_wanted &= variants == np.where(is_wanted, variants, variants.max()).min()
    setting, *mode = np.nonzero(is_wanted)
    rows = np.column_stack([settings[setting], *mode])
    return Ties(rows[np.argsort(_intricacy(dump, rows), kind="stable")], int(least))


def _intricacy(dump: Dump, rows: NDArray[Any]) -> NDArray[np.intp]:
    """Ranks candidates by how many of their fields differ from a plain cast, and then by which."""
    formats, exponents, vias, orders, roundings, overflows, flushes = rows.T
    departures = np.count_nonzero(rows[:, 1:], axis=1)
    is_relabelled = np.array([fmt is not dump.label for fmt in ALL_FORMATS])[formats]
    ranks = [departures, is_relabelled, orders, vias, flushes, np.abs(exponents), roundings]
    ranks += [overflows, formats]
    sizes = [int(each.max(initial=0)) + 1 for each in ranks]
    return np.asarray(np.ravel_multi_index(ranks, sizes))
