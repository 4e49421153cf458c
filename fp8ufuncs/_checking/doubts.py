"""What a dump could not tell apart, and the inputs that would."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import DTYPES, Descriptor
from .dump import VIAS, scaled_keys
from .edges import edge_cases
from .explanation import TOPICS, listed
from .keys import divided
from .rules import rules_of
from .search import Candidate, Ties
from .values import bits_of, number, rounded, widened

_MOST_NAMED, _MOST_TRIED = 4, 200


def rivals_by_field(ties: Ties) -> dict[str, list[Candidate]]:
    """Groups the candidates that tie with the best by the first field in which they differ.

    For each value of that field, only the candidate that is most like the best is kept.
    """
    differs = ties.rows != ties.rows[0]
    first_fields, differences = differs.argmax(1), differs.sum(1)
    found = {}
    for column, field in enumerate(Candidate._fields):
        members = np.flatnonzero((first_fields == column) & (differences > 0))
        rows = ties.rows[members[np.argsort(differences[members], kind="stable")]]
        if rows.size:
            firsts = np.sort(np.unique(rows[:, column], return_index=True)[1])
            found[field] = [Candidate(*row) for row in rows[firsts].tolist()]
    return found


def doubts(
    best: Candidate, rivals: dict[str, list[Candidate]], source: Descriptor
) -> Iterator[str]:
    """Yields a line of the report for each field that the data leaves open."""
    for field, others in rivals.items():
        named = others[:_MOST_NAMED]
        names = [_difference(best, each) for each in named]
        rest = [f"{len(others) - len(named)} more"] * (len(others) > len(named))
        advice = (
            "Four inputs with different codes in one word would settle it."
            if field == "order"
            else _advice([_witness(best, each, source) for each in named], names)
        )
        yield f"{TOPICS[field][0].capitalize()}: {listed(names + rest, 'or')}. {advice}"


def allowed_codes(candidate: Candidate, x: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each input and each byte, whether the candidate may turn the one into the other."""
    keys = divided(scaled_keys(x, VIAS[candidate.via], candidate.exponent), candidate.exponent)
    return rules_of(candidate.fmt).allowed_codes(keys, candidate.mode)


def _difference(best: Candidate, other: Candidate) -> str:
    first, *rest = (
        words(other)
        for field, (_, words) in TOPICS.items()
        if getattr(best, field) != getattr(other, field)
    )
    return f"{first} (with {listed(rest)})" if rest else first


def _advice(witnesses: list[str | None], names: list[str]) -> str:
    inputs = list(dict.fromkeys(filter(None, witnesses)))
    if not inputs:
        return "No single input would settle it."
    alike = [name for name, witness in zip(names, witnesses, strict=True) if not witness]
    return (
        f"{'An input' if len(inputs) == 1 else 'Inputs'} of {listed(inputs)} would settle it"
        f"{f', but none rules out {listed(alike)}' * bool(alike)}."
    )


def _probes(dtype: Descriptor, exponent: int, source: Descriptor) -> NDArray[np.float64]:
    edges = edge_cases(dtype, source)
    scaled = rounded(widened(edges) * 2.0**exponent, source)
    return widened(np.union1d(bits_of(edges), bits_of(scaled)).view(source))


def _witness(best: Candidate, other: Candidate, source: Descriptor) -> str | None:
    """An input that would tell two candidates apart, as text, or None if there is none.

    Of the inputs for which they allow no code in common, this prefers one that is short to write.
    """
    x = np.concatenate([_probes(DTYPES[each.fmt], each.exponent, source) for each in (best, other)])
    is_telling = ~(allowed_codes(best, x) & allowed_codes(other, x)).any(1)
    # Values with few bits tend to have short names, and writing them all out would be slow.
    telling = x[is_telling]
    fewest_bits = np.argsort(np.bitwise_count(bits_of(telling) << 12), kind="stable")[:_MOST_TRIED]
    names = (number(value, source) for value in telling[fewest_bits])
    # Not every kernel can be fed Inf or NaN, so those count as long names.
    return min(names, key=lambda name: len(name) + 6 * name.lstrip("-").isalpha(), default=None)
