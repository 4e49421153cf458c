"""JSON within limits on size and nesting, which are checked before it is parsed."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .errors import advising, bad_file, open_data, size_of

LARGEST = 100_000_000  # bytes; safetensors' own limit
_DEEPEST = 64

_STEPS = bytes.maketrans(b'"[{]}', bytes([0, 1, 1, 255, 255]))
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[{]}'))
_RUN = 1 << 18


def _is_too_deep(text: str) -> bool:
    """Counts the brackets outside strings. `_STEPS` makes each a 1 or a -1, and a quote a 0."""
    if "\\" in text:
        text = text.replace("\\\\", "").replace('\\"', "")
    depth, in_string = 0, False
    for start in range(0, len(text), _RUN):
        marks = text[start : start + _RUN].encode(errors="replace").translate(_STEPS, _OTHER_BYTES)
        steps = np.frombuffer(marks, np.int8)
        if in_string or 0 in marks:
            quoted = np.logical_xor.accumulate(steps == 0) ^ in_string
            steps, in_string = steps * ~quoted, in_string ^ bool(marks.count(0) % 2)
        depths = np.cumsum(steps, dtype=np.int8)  # the limit is passed before int8 can wrap
        if depth + int(depths.max(initial=0)) > _DEEPEST:
            return True
        depth += int(depths[-1]) if marks else 0
    return False


def json_object(path: Path, text: bytes | str, what: str, **options: Any) -> dict[str, Any]:
    try:
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text))
        is_too_deep = _is_too_deep(text)
        found = None if is_too_deep else json.loads(text, **options)
    except ValueError as error:
        raise bad_file(path, f"{what} is not valid JSON: {error}") from None
    if is_too_deep:
        raise bad_file(path, f"{what} is nested too deeply: the limit is {_DEEPEST} levels")
    if not isinstance(found, dict):
        raise bad_file(path, f"{what} is not a JSON object")
    return found


def read_json(path: Path) -> dict[str, Any]:
    with open_data(path) as file, advising("Correct the file, or download or copy it again"):
        if (size := size_of(file)) > LARGEST:
            raise bad_file(
                path, f"is too large: it has {size:,} bytes, and the limit is {LARGEST:,}"
            )
        return json_object(path, file.read(), "its text")
