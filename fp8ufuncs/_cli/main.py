"""Runs a command, and turns whatever stops it into one line."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from .._pipeline import measuring, plans
from .._pipeline.summary import Summary, printable
from .._pipeline.workers import Advance, Progress
from . import checking, surveying
from .arguments import UsageError, parse
from .printing import Answer, as_json, as_text, progress_bar

# Each takes its command's arguments as keywords.
_COMMANDS: dict[str, Callable[..., Summary | Answer]] = {
    "quantize": plans.quantize,
    "dequantize": plans.dequantize,
    "requantize": plans.requantize,
    "inspect": measuring.inspect,
    "compare": measuring.compare,
    "survey": surveying.survey,
    "table": lambda progress, **options: checking.table(**options),
    "diagnose": lambda progress, **options: checking.diagnose(**options),
}


class _Stopped(BaseException):
    """Also stands for Ctrl-C, since Python may kill itself over a KeyboardInterrupt we caught."""


@contextmanager
def _stopping_at_signals(progress: Progress) -> Iterator[Progress]:
    """Turns a signal into an exception, since unwinding removes the partial output.

    Python drops an exception inside a finalizer, so the next step of progress raises it again.
    """
    received: list[int] = []

    def stop(number: int, frame: object = None) -> NoReturn:
        received.append(number)
        raise _Stopped(number)

    @contextmanager
    def watched(total_bytes: int) -> Iterator[Advance]:
        with progress(total_bytes) as advance:
            yield lambda nbytes: stop(received[0]) if received else advance(nbytes)

    report = sys.unraisablehook
    with ExitStack() as undo:
        undo.callback(setattr, sys, "unraisablehook", report)
        sys.unraisablehook = lambda lost: None if lost.exc_type is _Stopped else report(lost)
        for each in signal.Signals:
            # Under nohup, a hang-up is to stay ignored.
            is_default = signal.getsignal(each) in (signal.SIG_DFL, signal.default_int_handler)
            if is_default and each.name in ("SIGINT", "SIGTERM", "SIGHUP"):
                undo.callback(signal.signal, each, signal.signal(each, stop))
        yield watched


def _fail(message: object, status: int = 1) -> int:
    print(f"fp8ufuncs: {printable(str(message))}", file=sys.stderr)
    return status


def main(words: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _stopping_at_signals(progress_bar) as progress:
            options = vars(parse(words))
            command = _COMMANDS[options.pop("command")]
            render = as_json if options.pop("json") else as_text
            print(render(command(**options, progress=progress)), flush=True)
    except UsageError as error:
        return _fail(error, 2)
    except (_Stopped, KeyboardInterrupt) as stop:
        number = stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT
        return _fail("interrupted" if number == signal.SIGINT else "stopped", 128 + number)
    except BrokenPipeError:  # as from `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        return _fail("out of memory")
    except (ModuleNotFoundError, ValueError) as error:
        return _fail(error)
    return 0
