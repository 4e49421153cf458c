"""What we record of a quantized tensor, in safetensors' metadata or in Zarr's attributes."""

from pathlib import Path
from typing import Any

from .._base.known_dtypes import WIDE_FLOATS, Descriptor
from .._scaled.blocks import Shape
from .errors import are_counts, bad_file
from .stored import Scaling

KEY = "fp8ufuncs"
# A file gets the lowest version that describes it, so that older releases can open it.
FIRST_VERSION = NEWEST_VERSION = 1
WHAT = f"the {KEY} metadata"
_ORIGINALS = {dtype.name: dtype for dtype in WIDE_FLOATS}


def check_version(path: Path, record: Any) -> None:
    version = record.get("version") if isinstance(record, dict) else None
    if type(version) is int and version > NEWEST_VERSION:
        raise bad_file(path, f"has format version {version}: upgrade fp8ufuncs to read it")
    if version not in range(FIRST_VERSION, NEWEST_VERSION + 1):
        raise bad_file(path, f"{WHAT} needs a version")


def describe(scaling: Scaling) -> dict[str, Any]:
    original = {} if scaling.original is None else {"dtype": scaling.original.name}
    # Any block past an axis's length means the same, and a reader takes only what an index holds.
    return {"block": [min(length, 2**63 - 1) for length in scaling.block], **original}


def block_and_original(
    path: Path, name: str, record: dict[str, Any], shape: Shape
) -> tuple[Shape, Descriptor | None]:
    if not are_counts(record.get("block"), least=1) or len(record["block"]) != len(shape):
        raise bad_file(path, f"{WHAT} gives {name!r} a block that does not fit it")
    return tuple(record["block"]), _ORIGINALS.get(str(record.get("dtype")))
