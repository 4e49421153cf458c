"""Libraries that only some features need."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps imports, so that the error for a missing library gives the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed: pip install 'fp8ufuncs[{extra}]'", name=error.name
        ) from None
