"""Lets threadpoolctl list and limit our threads, whether it is imported before us or after.

This module does not import threadpoolctl, because that is slow and sets an environment variable.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from ._native import engine
from ._version import __version__

_LIBRARY = "threadpoolctl"


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # versions before 3.2 cannot be extended
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "fp8ufuncs"
        filename_prefixes = ("engine.",)
        check_symbols = ("fp8ufuncs_engine",)

        def get_num_threads(self) -> int:
            return engine.thread_count()

        def set_num_threads(self, num_threads: int) -> None:
            engine.set_thread_count(min(max(num_threads, 1), engine.MAX_THREADS))

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(Controller)


class _ImportWatcher:
    """An import hook that has us registered with threadpoolctl as soon as that is imported."""

    _searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != _LIBRARY or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _RegisteringLoader:
    """Wraps threadpoolctl's real loader, and registers us once the module has run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


def announce() -> None:
    if sys.modules.get(_LIBRARY):
        _register(sys.modules[_LIBRARY])
    else:
        sys.meta_path.insert(0, _ImportWatcher())
