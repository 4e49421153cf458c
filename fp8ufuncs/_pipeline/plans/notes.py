"""What several commands say in their summaries."""

from ..sources import some_of

_FORMAT_NOTES = {
    "e4m3": "e4m3 is the rare IEEE-style format, which has Inf and whose largest value is 240. "
    "For what most papers and vendors call E4M3, use --format e4m3fn."
}


def format_notes(suffix: str | None) -> list[str]:
    return [_FORMAT_NOTES[suffix]] if suffix in _FORMAT_NOTES else []


def dropped_notes(names: list[str], reason: str) -> list[str]:
    note = f"Dropped {len(names)} scale(s) or zero point(s), as {reason}: {some_of(sorted(names))}."
    return [note] if names else []
