"""A program written against a release keeps working, so stored/public_names.txt only grows.

Run as a script, this prints what that file holds.
"""

import argparse
import importlib
import inspect
import pkgutil
from pathlib import Path
from unittest import mock

import numpy as np

import fp8ufuncs as f8
from fp8ufuncs._cli import arguments


def described(name, thing):
    if isinstance(thing, np.ufunc):
        yield f"{name}: ufunc from {thing.nin} to {thing.nout}"
    elif inspect.isfunction(inspect.unwrap(thing)):
        signature = inspect.signature(thing)
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        yield f"{name}{inspect.Signature(bare)}"
    else:
        yield name
    if inspect.isclass(thing) and not issubclass(thing, np.generic):
        for member, value in sorted(vars(thing).items()):
            if member[0] != "_" or member in ("__init__", "__len__", "__getitem__", "__matmul__"):
                yield from described(f"{name}.{member}", value)


def flags():
    with mock.patch.object(argparse.ArgumentParser, "parse_args", lambda parser, _: parser):
        commands = arguments.parse([])._actions[-1].choices
    for name, command in commands.items():
        for action in command._actions[1:]:
            words = action.option_strings or [action.metavar]
            yield " ".join(["$ fp8ufuncs", name, *words, *(action.choices or ())])


def public_names():
    names = [each.name for each in pkgutil.iter_modules(f8.__path__) if each.name[0] != "_"]
    for module in (f8, *(importlib.import_module(f"fp8ufuncs.{name}") for name in names)):
        for name, thing in sorted(vars(module).items()):
            if name[0] != "_" and not (module is f8 and name in names):
                yield from described(f"{module.__name__}.{name}", thing)
    yield from flags()


def test_nothing_is_added_or_changed_by_accident():
    expected = (Path(__file__).parent / "stored" / "public_names.txt").read_text().splitlines()
    assert list(public_names()) == expected


if __name__ == "__main__":
    print(*public_names(), sep="\n")
