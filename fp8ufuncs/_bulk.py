"""The commands that convert files, as functions. Their code is imported on first use."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from ._scaled.scheme import ScaleRounding

_Path: TypeAlias = str | os.PathLike[str]
_Names: TypeAlias = str | Iterable[str]


def quantize_files(
    src: _Path,
    dst: _Path,
    *,
    format: DTypeLike | None = None,
    scale: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    search: bool = False,
    include: _Names = (),
    exclude: _Names = (),
    layout: str | None = None,
    activations: str | None = None,
    column: _Names = (),
    kind: str | None = None,
    update: bool = False,
    force: bool = False,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Do what `fp8ufuncs quantize SRC DST` does, and return what its `--json` prints.

    Each keyword is the flag of the same name, as docs/command.md describes it. A flag that may be
    repeated takes a string or several, and `format` may be a dtype too. No summary is printed.
    What stops the command is raised instead, as a ValueError or an OSError with the same message.
    """
    return _run("quantize", **locals())


def dequantize_files(
    src: _Path,
    dst: _Path,
    *,
    dtype: DTypeLike = "float32",
    bare_codes: bool = False,
    column: _Names = (),
    kind: str | None = None,
    update: bool = False,
    force: bool = False,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Do what `fp8ufuncs dequantize SRC DST` does. See `quantize_files`."""
    return _run("dequantize", **locals())


def requantize_files(
    src: _Path,
    dst: _Path,
    *,
    format: DTypeLike | None = None,
    layout: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    search: bool = False,
    bare_codes: bool = False,
    column: _Names = (),
    kind: str | None = None,
    update: bool = False,
    force: bool = False,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Do what `fp8ufuncs requantize SRC DST` does. See `quantize_files`."""
    return _run("requantize", **locals())


def _run(command: str, src: _Path, dst: _Path, **options: Any) -> dict[str, Any]:
    from ._pipeline import plans
    from ._pipeline.plans.choices import checked

    summary = getattr(plans, command)(Path(src), Path(dst), **checked(command, options))
    found: dict[str, Any] = json.loads(json.dumps(summary.as_dict()))  # with lists for tuples
    return found
