"""Runs each asv benchmark once, to show that it still works. asv would start a process for each."""

import inspect
import itertools
import pkgutil
from importlib import import_module

from . import suite


def run_each(benchmarks: type) -> int:
    names = [name for name in dir(benchmarks) if name.startswith(("time_", "peakmem_"))]
    combinations = list(itertools.product(*getattr(benchmarks, "params", ())))
    for parameters in combinations:
        (instance := benchmarks()).setup(*parameters)
        for name in names:
            getattr(instance, name)(*parameters)
    return len(names) * len(combinations)


if __name__ == "__main__":
    for found in pkgutil.iter_modules(suite.__path__):
        module = import_module(f"{suite.__name__}.{found.name}")
        for name, benchmarks in inspect.getmembers(module, inspect.isclass):
            if benchmarks.__module__ == module.__name__ and (count := run_each(benchmarks)):
                print(f"{found.name}.{name}: {count} ran")
