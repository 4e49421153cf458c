"""Runs a command's tasks, here or on Dask. A task may run twice, so it must be safe to repeat."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._base.extras import needing
from .._native import engine

Advance: TypeAlias = Callable[[float], object]
# A `Progress` takes the total bytes to read. The job then calls the `Advance` as it reads them.
Progress: TypeAlias = Callable[[int], AbstractContextManager[Advance]]
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Task:
    """`work` reads `nbytes` of the source, and reports its progress to the `Advance` it gets."""

    work: Callable[[Advance], Any]
    nbytes: int


def unwatched(nbytes: float) -> None:
    pass


def no_progress(total_bytes: int) -> AbstractContextManager[Advance]:
    return nullcontext(unwatched)


@dataclass(frozen=True)
class Workers:
    advance: Advance
    client: Any = None

    def run(self, tasks: list[Task]) -> Iterator[Any]:
        """The results, in order."""
        if not self.client:
            yield from (task.work(self.advance) for task in tasks)
            return
        futures = deque(self.client.map(_run, [task.work for task in tasks], pure=False))
        try:
            for task in tasks:
                yield futures.popleft().result()
                self.advance(task.nbytes)
        finally:
            self.client.cancel(list(futures))


def _run(work: Callable[[Advance], Any]) -> Any:
    return work(unwatched)


@contextmanager
def workers_at(scheduler: str | None, advance: Advance) -> Iterator[Workers]:
    if scheduler is None:
        yield Workers(advance)
        return
    with needing("dask"):
        import distributed
    dask: Any = distributed

    # The command reports a failure in one line, so Dask's own logs are silenced.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        address = scheduler
        if scheduler == "local":
            cluster = dask.LocalCluster(
                n_workers=engine.thread_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # else it takes port 8787
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster)
        try:
            client = stack.enter_context(
                dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise ValueError(
                f"{scheduler}: no Dask scheduler answers there ({error}): check the address, "
                "or use --scheduler local to start workers on this machine"
            ) from None
        try:
            yield Workers(advance, client)
        except (dask.KilledWorker, dask.CancelledError) as error:
            raise ValueError(
                f"{scheduler}: Dask gave up ({error}): look for the cause in the workers' logs, "
                "or run the command without --scheduler"
            ) from None
