"""The values that each command's options may have."""

from collections.abc import Collection, Mapping
from typing import Any, get_args

from ..._base.known_dtypes import WIDE_FLOATS, as_dtype, dtype_named, format_of
from ..._checkpoints.layouts import TARGET_LAYOUTS, WRITABLE_LAYOUTS
from ..._checkpoints.layouts.record import Activations
from ..._io.kinds import FOLDER_KINDS
from ..._scaled.scheme import ScaleRounding
from .quantizing import parse_scale
from .targets import TARGETS

_OF_CODES = {"format": TARGETS, "scale_rounding": get_args(ScaleRounding), "kind": FOLDER_KINDS}
CHOICES: dict[str, Mapping[str, Collection[str]]] = {
    "quantize": {**_OF_CODES, "layout": WRITABLE_LAYOUTS, "activations": get_args(Activations)},
    "requantize": {**_OF_CODES, "layout": TARGET_LAYOUTS},
    "dequantize": {
        "dtype": [*(each.name for each in WIDE_FLOATS), "original", "model"],
        "kind": FOLDER_KINDS,
    },
}


def type_name(given: Any) -> str:
    """The name by which `CHOICES` lists a dtype or a format, however it was given."""
    if (dtype := dtype_named(given) if isinstance(given, str) else as_dtype(given)) is None:
        return str(given).lower()
    return fmt.suffix if (fmt := format_of(dtype)) else dtype.name


def checked(command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks and tidies the options of a caller in Python, as the parser does for the command."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & {"format", "dtype"}:
        options[name] = type_name(options[name])
    for name in options.keys() & {"include", "exclude", "column"}:
        options[name] = [options[name]] if isinstance(options[name], str) else list(options[name])
        if not all(isinstance(each, str) for each in options[name]):
            raise TypeError(f"{name} must be a string or several, not {given[name]!r}")
    for name, choices in CHOICES[command].items():
        if name in options and options[name] not in list(choices):
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {given[name]!r}")
    if "scale" in options:
        parse_scale(str(options["scale"]))
    if command == "requantize" and not options.keys() & {"format", "layout"}:
        raise ValueError(
            "requantize_files needs a format or a layout to convert to, "
            "such as format='e4m3fnuz' or layout='compressed-tensors'"
        )
    return options
