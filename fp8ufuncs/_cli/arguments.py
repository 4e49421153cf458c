"""The commands and their flags."""

import argparse
import math
import sys
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from .._base.formats import FORMATS
from .._base.known_dtypes import WIDE_FLOATS
from .._io.kinds import WRITABLE
from .._pipeline.plans import SCALE_SYNTAX, TARGETS, parse_scale
from .._pipeline.plans.choices import CHOICES, type_name
from .._scaled.nearest import METRICS
from .._version import __version__
from .about import COMMANDS, PROGRAM, About

*_FIRST_ENDINGS, _LAST_ENDING = sorted(WRITABLE, key=lambda end: not WRITABLE[end].holds_scales)
_ENDINGS = f"{', '.join(_FIRST_ENDINGS)} or {_LAST_ENDING}"
_SOURCE = (
    "a .npy, .npz, .safetensors, .fvecs, HDF5 or Parquet file, a Zarr store, a folder of these, a "
    "model's folder, or an address on the Hugging Face Hub: hf://ORG/NAME or hf://datasets/ORG/NAME"
)
_VALUES = "1.5, -2e-3, 0x1.8p3, inf or nan"


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Each command refuses unknown words itself, so that the error points to its own help."""
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            flags = get_close_matches(unknown[0].partition("=")[0], self._option_string_actions, 1)
            hint = f". Did you mean {flags[0]}?" if flags and unknown[0][:1] == "-" else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return options, unknown


def _scale(text: str) -> str:
    try:
        parse_scale(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    return text


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number such as 0, not {text!r}")
    return int(text)


def _value(text: str) -> float:
    is_hex = "0x" in text.lower()
    if is_hex and not set(text) & set(".pP"):
        raise argparse.ArgumentTypeError(
            f"{text!r} may be a code or a value: write a value in hex with an exponent, as in "
            "0x1.8p3, or leave out VALUE to list the codes"
        )
    with suppress(ValueError, OverflowError):
        value = float.fromhex(text) if is_hex else float(text)
        if not math.isinf(value) or "inf" in text.lower():
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a float64: write it like {_VALUES}")


def _with_values_last(words: list[str]) -> list[str]:
    """Moves the values of `table` behind "--", or argparse would take -inf and -1e-3 for flags."""
    if words[:1] != ["table"]:
        return words
    flags = [word for word in words if word.startswith("--") or word == "-h"]
    others = [word for word in words[1:] if word not in flags]
    return ["table", *(flag for flag in flags if flag != "--"), "--", *others]


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = _Parser(**_help_of("fp8ufuncs", PROGRAM))
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    choices = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    commands = {}
    for name, about in COMMANDS.items():
        command = choices.add_parser(
            name, help=about.summary, **_help_of(f"fp8ufuncs {name}", about)
        )
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        _ADD_FLAGS[name](command)
        commands[name] = command

    options = parser.parse_args(_with_values_last(sys.argv[1:] if words is None else words))
    given = vars(options)
    if given.get("command") == "requantize" and not (given["format"] or given["layout"]):
        commands["requantize"].error("one of the arguments --format and --layout is required")
    return options


def _help_of(program: str, about: About) -> dict[str, Any]:
    return {
        "prog": program,
        "usage": f"%(prog)s {about.operands}",
        "description": about.description,
        "epilog": about.epilog,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _add_source(command: _Parser, metavar: str = "SRC") -> None:
    command.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME",
        help="read only this column, dataset or tensor; may be repeated",
    )
    command.add_argument("source", metavar=metavar, type=Path, help=_SOURCE)


def _add_all(command: _Parser) -> None:
    command.add_argument(
        "--all",
        action="store_true",
        help="list every tensor; without this, repeated layers share a row, and a long table "
        "is cut short",
    )


def _add_source_and_destination(command: _Parser) -> None:
    _add_source(command)
    _add_all(command)
    command.add_argument(
        "destination",
        metavar="DST",
        type=Path,
        help=f"the file to write, whose name ends in {_ENDINGS}; if SRC is a folder, DST may be "
        "a folder too",
    )
    command.add_argument(
        "--force",
        action="store_true",
        help="replace DST if it exists; a folder is replaced with all that is in it",
    )
    folders = command.add_argument_group("for folders and large jobs")
    folders.add_argument(
        "--update",
        action="store_true",
        help="convert only the files of SRC that are new or changed, and delete nothing",
    )
    folders.add_argument(
        "--kind",
        choices=CHOICES["quantize"]["kind"],
        help="the kind of file to write for each file of SRC; parquet and hdf5 keep the other "
        "columns (default: safetensors)",
    )
    folders.add_argument(
        "--scheduler",
        metavar="ADDRESS|local",
        help="send the work to the Dask cluster at this address; local starts workers on this "
        "machine",
    )


def _add_format(flags: argparse._ArgumentGroup, explanation: str) -> None:
    flags.add_argument(
        "--format", type=type_name, choices=TARGETS, metavar="NAME", help=explanation
    )


def _add_scale_rounding(flags: argparse._ArgumentGroup, default: str) -> None:
    flags.add_argument(
        "--scale-rounding",
        choices=CHOICES["quantize"]["scale_rounding"],
        help=f"how to round scales that must be powers of two, as in the mx formats ({default})",
    )


def _add_search(flags: argparse._ArgumentGroup) -> None:
    flags.add_argument(
        "--search",
        action="store_true",
        help="try several scales for each block and keep the most accurate, which takes longer",
    )


def _add_bare_codes(flags: argparse._ArgumentGroup) -> None:
    flags.add_argument(
        "--bare-codes",
        action="store_true",
        help="take the codes themselves for the values, and ignore any scales that fp8ufuncs did "
        "not write; use this only if you know that the codes were never scaled",
    )


def _add_quantize(command: _Parser) -> None:
    how = command.add_argument_group("how to quantize")
    models = command.add_argument_group("for models")
    _add_source_and_destination(command)
    _add_format(
        how,
        f"one of {', '.join(TARGETS)}; nvfp4 and the names that start with mx have their own "
        "blocks, and need no --scale (default: e4m3fn)",
    )
    how.add_argument(
        "--scale",
        type=_scale,
        metavar=SCALE_SYNTAX,
        help="which values share a scale: each row, the whole tensor, each block of the size that "
        "you give, or each 32 values with a power of two as their scale (default: row, or none if "
        "DST is .npy or .npz, which cannot hold scales)",
    )
    _add_scale_rounding(how, "default: floor, as the MX standard says")
    for flag, verb in (("--include", "quantize only"), ("--exclude", "do not quantize")):
        how.add_argument(
            flag,
            action="append",
            default=[],
            metavar="GLOB",
            help=f"{verb} the tensors whose names match a pattern such as '*.mlp.*'; "
            "may be repeated",
        )
    models.add_argument(
        "--layout",
        choices=CHOICES["quantize"]["layout"],
        help="how to name and describe the scales for loaders; fine-grained makes block:128x128 "
        "the default scale (default: compressed-tensors, or gpt-oss for a gpt-oss model in mxfp4)",
    )
    models.add_argument(
        "--activations",
        choices=CHOICES["quantize"]["activations"],
        help="whether the config tells servers to quantize the input of each layer too "
        "(default: dynamic for fp8, and otherwise none)",
    )
    _add_search(how)


def _add_dequantize(command: _Parser) -> None:
    how = command.add_argument_group("how to dequantize")
    _add_source_and_destination(command)
    how.add_argument(
        "--dtype",
        type=type_name,
        choices=CHOICES["dequantize"]["dtype"],
        default="float32",
        help="the type of the result; original is the type that quantize recorded, or float32 if "
        "it recorded none, and model is the type in a model's config (default: float32)",
    )
    _add_bare_codes(how)


def _add_requantize(command: _Parser) -> None:
    how = command.add_argument_group("how to requantize")
    _add_source_and_destination(command)
    _add_format(how, f"the new format, which is one of {', '.join(TARGETS)}")
    how.add_argument(
        "--layout",
        choices=CHOICES["requantize"]["layout"],
        help="move a model to this layout, which changes none of its codes",
    )
    _add_scale_rounding(how, "default: ceil, which clips no value")
    _add_search(how)
    _add_bare_codes(how)


def _add_survey(command: _Parser) -> None:
    _add_source(command)
    command.add_argument(
        "--metric",
        choices=METRICS,
        default="dot",
        help="how the search that measures recall compares two vectors (default: dot)",
    )
    command.add_argument(
        "--seed",
        type=_seed,
        default=0,
        metavar="N",
        help="another seed draws another sample (default: 0)",
    )


def _add_inspect(command: _Parser) -> None:
    _add_source(command, "PATH")
    _add_all(command)


def _add_compare(command: _Parser) -> None:
    _add_source(command, "ORIGINAL")
    _add_all(command)
    command.add_argument(
        "quantized", metavar="QUANTIZED", type=Path, help="the quantized copy, of any such kind"
    )
    command.add_argument(
        "--plot",
        type=Path,
        metavar="FILE.png",
        help="draw each tensor's values and error into a .png, .svg or .pdf file",
    )
    command.add_argument("--force", action="store_true", help="replace the plot if it exists")


def _add_table(command: _Parser) -> None:
    command.add_argument(
        "format",
        type=type_name,
        choices=FORMATS,
        metavar="FORMAT",
        help=f"one of {', '.join(FORMATS)}",
    )
    command.add_argument(
        "values",
        type=_value,
        nargs="*",
        default=[],
        metavar="VALUE",
        help=f"a number, such as {_VALUES}",
    )


def _add_diagnose(command: _Parser) -> None:
    command.add_argument(
        "inputs",
        metavar="INPUTS",
        type=Path,
        help="the floats that the kernel read, as a .npy file or a raw little-endian dump",
    )
    command.add_argument(
        "codes",
        metavar="CODES",
        type=Path,
        help="the bytes that it wrote, one for each input, in either kind of file",
    )
    command.add_argument(
        "--dtype",
        type=type_name,
        choices=[*(each.name for each in WIDE_FLOATS), *FORMATS],
        metavar="NAME",
        help="the type of INPUTS if the file does not record it: float16, bfloat16, float32, "
        "float64 or a format such as e5m2 (default: float32)",
    )


_ADD_FLAGS = {
    "quantize": _add_quantize,
    "dequantize": _add_dequantize,
    "requantize": _add_requantize,
    "survey": _add_survey,
    "inspect": _add_inspect,
    "compare": _add_compare,
    "table": _add_table,
    "diagnose": _add_diagnose,
}
