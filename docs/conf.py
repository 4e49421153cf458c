"""Sphinx's settings. The pages are plain Markdown, so what only a website needs is added here."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from types import ModuleType

import numpy as np
from sphinx.application import Sphinx

import fp8ufuncs

project = "fp8ufuncs"
release = fp8ufuncs.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
smartquotes = False  # they would turn the two dashes of a flag into one
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_ivar = True
napoleon_use_rtype = False

API = Path(__file__).with_name("api")


def public_modules() -> list[ModuleType]:
    names = [each.name for each in pkgutil.iter_modules(fp8ufuncs.__path__) if each.name[0] != "_"]
    modules = [importlib.import_module(f"fp8ufuncs.{name}") for name in names]
    return list(dict.fromkeys([fp8ufuncs, *modules]))


def reference_of(module: ModuleType) -> str:
    name = module.__name__
    parts = [f"{name}\n{'=' * len(name)}", f".. automodule:: {name}"]
    for member, thing in sorted(vars(module).items(), key=lambda item: item[0].lower()):
        if member[0] == "_" or not callable(thing):
            continue
        if not inspect.isclass(thing):
            parts.append(f".. autofunction:: {member}")
        elif issubclass(thing, np.generic):
            parts.append(f".. autoclass:: {member}")
        else:
            parts.append(f".. autoclass:: {member}\n   :members:")
    if module is fp8ufuncs.mma:  # `units` returns these records, whose class has no public name
        parts.append(".. autoclass:: fp8ufuncs._gpu.units.Unit()")
    return "\n\n".join(parts) + "\n"


def write_reference(_: Sphinx) -> None:
    API.mkdir(exist_ok=True)
    for module in public_modules():
        (API / f"{module.__name__}.rst").write_text(reference_of(module), "utf-8")


def add_sidebar(_: Sphinx, page: str, source: list[str]) -> None:
    """The sidebar repeats the tables of index.md, so a page that is in none of them is an error."""
    if page != "index":
        return
    sections = {
        text.partition("\n")[0]: re.findall(r"(?m)^\| \[.*?\]\((.*?)\.md\)", text)
        for text in source[0].split("\n## ")[1:]
    }
    sections["API reference"] = [f"api/{module.__name__}" for module in public_modules()]
    for caption, pages in sections.items():
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
        )


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_sidebar)
