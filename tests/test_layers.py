"""Imports point downward. A linter of Python would miss the Cython, so this reads the text."""

import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

from support import output_of

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "fp8ufuncs"
PUBLIC = "the top level"
LAYERS = ["_base", "_kernels", "_native", "_dtypes", "_ufuncs", "_gpu", "_checking", "_scaled"]
LAYERS += ["_io", "_checkpoints", "_pipeline", PUBLIC, "_cli", "__main__"]
SOURCES = sorted(path for end in ("py", "pyi", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{end}"))
IMPORT = re.compile(r"(?m)(?:^|[:;])\s*(?:from +(\S+) +)?c?import +(\([^)]*\)|(?:.*\\\n)*.*)")


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def imports(module, text):
    """The full name of each thing that `text` imports, wherever in the file it does so."""
    for origin, names in IMPORT.findall(re.sub("#.*", "", text)):
        prefix = f"{resolve_name(origin, module.rpartition('.')[0])}." if origin else ""
        yield from (prefix + name for name in re.findall(r"(?:^|[(,])[\s\\]*([\w.*]+)", names))


def height(name):
    place = [*name.split("."), PUBLIC][1]
    return LAYERS.index(place if place in LAYERS else PUBLIC)


def upward_imports(module, text):
    ours = (name for name in imports(module, text) if name.split(".")[0] == "fp8ufuncs")
    return [name for name in ours if height(name) > height(module)]


def test_no_import_points_upward():
    found = {path: upward_imports(module_of(path), path.read_text("utf-8")) for path in SOURCES}
    assert len(found) > 100
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("from .._io.errors import bad_file", "_io.errors.bad_file"),
        ("from .._ufuncs.formula cimport (\n    Formula,\n)", "_ufuncs.formula.Formula"),
        ("from .._scaled cimport block_kernels as c", "_scaled.block_kernels"),
        ("def late():\n    from .. import _base, runtime", "runtime"),
        ("from .. import _base, \\\n    _gpu", "_gpu"),
        ("if TYPE_CHECKING: from .._cli import *", "_cli.*"),
        ("import os, fp8ufuncs._pipeline.plans", "_pipeline.plans"),
        ("cimport fp8ufuncs._ufuncs.formula", "_ufuncs.formula"),
        ("from fp8ufuncs import quantize", "quantize"),
    ],
)
def test_each_way_of_writing_an_upward_import_is_found(text, name):
    downward = "from .._native.loops cimport Loop\nfrom . import casts\nimport numpy\n"
    assert upward_imports("fp8ufuncs._dtypes.codec", downward + text) == [f"fp8ufuncs.{name}"]


def test_each_folder_is_a_layer_with_tests_and_few_modules():
    folders = {path.parent for path in (*SOURCES, *PACKAGE.rglob("*.[ch]"))}
    for folder in folders - {PACKAGE}:
        layer = folder.relative_to(PACKAGE).parts[0]
        assert layer in LAYERS and any((ROOT / "tests" / layer[1:]).glob("test_*.py")), folder
    for folder in folders | {path.parent for path in ROOT.glob("tests/**/*.py")}:
        modules = {
            path.stem for path in folder.iterdir() if path.suffix in (".py", ".pyx", ".c", ".h")
        }
        assert len(modules) <= 25, folder


def test_only_the_command_parses_words_and_draws_progress():
    users = {
        path.parent.name
        for path in SOURCES
        for name in imports(module_of(path), path.read_text("utf-8"))
        if name.split(".")[0] in ("argparse", "rich", "tqdm")
    }
    assert users == {"_cli"}


def test_the_kernels_know_nothing_of_python():
    text = "".join(path.read_text("utf-8") for path in PACKAGE.glob("_kernels/**/*.[ch]"))
    assert "#include" in text and not re.search(r"#include.*(Python|numpy)", text)


@pytest.mark.slow
def test_importing_the_package_loads_no_code_for_files():
    code = "import sys, fp8ufuncs; print(*sys.modules)"
    ours = [name for name in output_of(code).split() if name.startswith("fp8ufuncs.")]
    late = {
        name for name in ours if name.split(".")[1] in ("_io", "_checkpoints", "_pipeline", "_cli")
    }
    assert late == {"fp8ufuncs._io", "fp8ufuncs._io.errors"}
