"""What `help()` shows for each public name."""

import doctest
import importlib
import inspect
import pkgutil
import re
import typing

import numpy as np
import pytest

import fp8ufuncs as f8

LONGEST_SIGNATURE = 700


def find_public_things():
    names = [each.name for each in pkgutil.iter_modules(f8.__path__) if each.name[0] != "_"]
    modules = {f8, *(importlib.import_module(f"fp8ufuncs.{name}") for name in names)}
    for module in sorted(modules, key=lambda each: each.__name__):
        for name, thing in vars(module).items():
            if name[0] != "_" and callable(thing):
                yield f"{module.__name__}.{name}", thing
                members = vars(thing) if inspect.isclass(thing) else {}
                for member, value in members.items():
                    if member[0] != "_" and inspect.isfunction(value):
                        yield f"{module.__name__}.{name}.{member}", value


THINGS = dict(find_public_things())
pytestmark = pytest.mark.unsampled


def sections_of(thing):
    parts = re.split(r"(?m)^([A-Z][\w ]+)\n-{3,}\n", inspect.cleandoc(thing.__doc__))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def parameters_of(thing):
    if isinstance(thing, np.ufunc) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return None
    return [name for name in inspect.signature(thing).parameters if name != "self"]


def test_the_search_finds_every_sort_of_name():
    names = "quantize", "fp4_e2m1fn", "QuantizedArray.reshape", "ptx.cvt_e4m3x2_f32", "mma.units"
    assert {f"fp8ufuncs.{name}" for name in names} <= THINGS.keys()


@pytest.mark.parametrize("name", THINGS)
def test_a_docstring_has_its_sections_and_names_every_parameter(name):
    thing = THINGS[name]
    sections, parameters = sections_of(thing), parameters_of(thing)
    needed = {"Examples"}
    if isinstance(thing, np.ufunc):
        needed |= {"Parameters", "Returns", "Raises"}
    if inspect.isfunction(thing):
        needed |= {"Returns", *["Raises"] * bool(parameters)}
    assert needed <= sections.keys()
    if parameters is not None:
        headings = re.findall(r"(?m)^(\S.*?) : ", sections.get("Parameters", ""))
        assert re.findall(r"\w+", " ".join(headings)) == parameters


@pytest.mark.parametrize("name", THINGS)
def test_a_signature_is_short_enough_to_read(name):
    thing = THINGS[name]
    if inspect.isfunction(thing):
        assert "return" in typing.get_type_hints(thing)
    printed = thing.__doc__.partition("\n")[0] if parameters_of(thing) is None else None
    assert len(printed or f"{name}{inspect.signature(thing)}") <= LONGEST_SIGNATURE


def test_each_public_property_has_a_docstring():
    properties = {
        f"{name}.{member}": value.__doc__
        for name, thing in THINGS.items()
        if inspect.isclass(thing)
        for member, value in vars(thing).items()
        if member[0] != "_" and isinstance(value, property)
    }
    assert properties and [name for name, text in properties.items() if not text] == []


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.peers] * ("torch" in name)) for name in THINGS],
)
def test_an_example_runs_by_itself_and_leaves_no_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(THINGS[name].__doc__, {}, name, None, 0)
    assert any(name.rpartition(".")[2] in example.source for example in examples.examples)
    assert not doctest.DocTestRunner().run(examples).failed
    assert not any(tmp_path.iterdir())
