"""The commands and their flags."""

import argparse
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .._base.formats import FORMATS
from .._base.known_dtypes import WIDE_FLOATS
from .._io.kinds import WRITABLE
from .._pipeline.plans import SCALE_SYNTAX, TARGETS, parse_scale
from .._pipeline.plans.choices import CHOICES, type_name
from .._scaled.nearest import METRICS
from .._version import __version__

*_FIRST_ENDINGS, _LAST_ENDING = sorted(WRITABLE, key=lambda end: not WRITABLE[end].holds_scales)
_ENDINGS = f"{', '.join(_FIRST_ENDINGS)} or {_LAST_ENDING}"
_SOURCE = (
    ".npy, .npz, .safetensors, .fvecs, Zarr, HDF5 or Parquet, a folder of these, a model folder, "
    "hf://ORG/NAME or hf://datasets/ORG/NAME"
)
_VALUES = "1.5, -2e-3, 0x1.8p3, inf or nan"


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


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
    """Behind "--", argparse does not take values such as -inf and -1e-3 for flags."""
    if words[:1] != ["table"]:
        return words
    flags = [word for word in words if word.startswith("--") or word == "-h"]
    others = [word for word in words[1:] if word not in flags]
    return ["table", *(flag for flag in flags if flag != "--"), "--", *others]


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="fp8ufuncs",
        description="Quantize datasets and models to floats of 8, 6 or 4 bits.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def plain_command(name: str, summary: str) -> _Parser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print the summary as JSON")
        return added

    def command(name: str, summary: str) -> _Parser:
        added = plain_command(name, summary)
        added.add_argument(
            "--column",
            action="append",
            default=[],
            metavar="NAME",
            help="read only this column, dataset or tensor; may be repeated",
        )
        return added

    def writing_command(name: str, summary: str) -> _Parser:
        added = command(name, summary)
        added.add_argument("source", metavar="SRC", type=Path, help=_SOURCE)
        added.add_argument(
            "destination",
            metavar="DST",
            type=Path,
            help=f"a name that ends in {_ENDINGS}, or for a folder another",
        )
        added.add_argument(
            "--force", action="store_true", help="replace DST, and all that is in it"
        )
        added.add_argument(
            "--update",
            action="store_true",
            help="for a folder: convert only the files that are new or changed, and delete none",
        )
        added.add_argument(
            "--kind",
            choices=CHOICES[name]["kind"],
            help="for a folder: the kind of file to write for each (default: safetensors); "
            "parquet and hdf5 keep the other columns",
        )
        added.add_argument(
            "--scheduler",
            metavar="ADDRESS|local",
            help="run on Dask; local starts workers on this machine",
        )
        return added

    quantize = writing_command("quantize", "turn floats into small codes and scales")
    quantize.add_argument(
        "--format",
        type=type_name,
        choices=TARGETS,
        metavar="NAME",
        help=f"a format, or a scheme with its own blocks: {', '.join(TARGETS)} (default: e4m3fn)",
    )
    quantize.add_argument(
        "--scale",
        type=_scale,
        metavar=SCALE_SYNTAX,
        help="what shares a scale (default: row; none for .npy and .npz, which hold no scales)",
    )
    quantize.add_argument(
        "--scale-rounding",
        choices=CHOICES["quantize"]["scale_rounding"],
        help="for scales that are powers of two (default: floor, as in OCP MX)",
    )
    for flag, verb in (("--include", "quantize only"), ("--exclude", "leave alone")):
        quantize.add_argument(
            flag,
            action="append",
            default=[],
            metavar="GLOB",
            help=f"{verb} the tensors whose names match; may be repeated",
        )
    quantize.add_argument(
        "--layout",
        choices=CHOICES["quantize"]["layout"],
        help="for a model (default: compressed-tensors, or gpt-oss for such a model in mxfp4); "
        "fine-grained implies block:128x128",
    )
    quantize.add_argument(
        "--activations",
        choices=CHOICES["quantize"]["activations"],
        help="for a model: whether servers quantize its activations too "
        "(default: dynamic for fp8, and otherwise none)",
    )

    dequantize = writing_command("dequantize", "turn codes back into wider floats")
    dequantize.add_argument(
        "--dtype",
        type=type_name,
        choices=CHOICES["dequantize"]["dtype"],
        default="float32",
        help="default: float32, which is also what original means where none was recorded; "
        "model is the dtype in a model's config",
    )
    requantize = writing_command("requantize", "change the format, or a model's layout")
    requantize.add_argument(
        "--format",
        type=type_name,
        choices=TARGETS,
        metavar="NAME",
        help="any that quantize takes; e4m3fn to e4m3fnuz is exact",
    )
    requantize.add_argument(
        "--layout",
        choices=CHOICES["requantize"]["layout"],
        help="move a model to this layout; no code changes",
    )
    requantize.add_argument(
        "--scale-rounding",
        choices=CHOICES["requantize"]["scale_rounding"],
        help="for scales that are powers of two (default: ceil, which clips no value)",
    )
    for each in (quantize, requantize):
        each.add_argument(
            "--search",
            action="store_true",
            help="give each block the scale with the least squared error, which takes longer",
        )
    for each in (dequantize, requantize):
        each.add_argument(
            "--bare-codes",
            action="store_true",
            help="take fp8 codes as values, unless fp8ufuncs itself wrote scales for them",
        )

    survey = command("survey", "compare the formats on a sample, and recommend one")
    survey.add_argument("source", metavar="SRC", type=Path, help=_SOURCE)
    survey.add_argument(
        "--metric",
        choices=METRICS,
        default="dot",
        help="by which a table of vectors is searched to measure recall (default: dot)",
    )
    survey.add_argument(
        "--seed", type=_seed, default=0, metavar="N", help="draw another sample (default: 0)"
    )
    inspect = command("inspect", "list the tensors, their ranges and their non-finite values")
    inspect.add_argument("source", metavar="PATH", type=Path, help=_SOURCE)
    compare = command("compare", "measure the error of each tensor")
    compare.add_argument("source", metavar="ORIGINAL", type=Path, help=_SOURCE)
    compare.add_argument("quantized", metavar="QUANTIZED", type=Path, help="the same")
    compare.add_argument(
        "--plot", type=Path, metavar="FILE.png", help="draw each tensor's values and error"
    )
    compare.add_argument("--force", action="store_true", help="replace FILE.png")
    _add_checks(
        plain_command("table", "list a format's codes, or show how values round in each mode"),
        plain_command("diagnose", "work out how a kernel turned its inputs into codes"),
    )
    options = parser.parse_args(_with_values_last(sys.argv[1:] if words is None else words))
    given = vars(options)
    if given.get("command") == "requantize" and not (given["format"] or given["layout"]):
        requantize.error("one of the arguments --format and --layout is required")
    return options


def _add_checks(table: _Parser, diagnose: _Parser) -> None:
    table.add_argument(
        "format", type=type_name, choices=FORMATS, metavar="FORMAT", help=", ".join(FORMATS)
    )
    table.add_argument(
        "values", type=_value, nargs="*", default=[], metavar="VALUE", help=f"such as {_VALUES}"
    )
    diagnose.add_argument(
        "inputs", metavar="INPUTS", type=Path, help="a .npy file, or a raw little-endian dump"
    )
    diagnose.add_argument(
        "codes", metavar="CODES", type=Path, help="the same, with a byte for each input"
    )
    diagnose.add_argument(
        "--dtype",
        type=type_name,
        choices=[*(each.name for each in WIDE_FLOATS), *FORMATS],
        metavar="NAME",
        help="the type of INPUTS where the file does not say: float16, bfloat16, float32, float64 "
        "or a format (default: float32)",
    )
