"""Runs a command, and turns whatever stops it into one line."""

import io
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from .._pipeline import measuring, plans
from .._pipeline.summary import Summary, printable
from .arguments import UsageError, parse
from .printing import as_json, as_text, progress_bar

# Each takes its command's arguments as keywords.
_COMMANDS: dict[str, Callable[..., Summary]] = {
    "quantize": plans.quantize,
    "dequantize": plans.dequantize,
    "requantize": plans.requantize,
    "inspect": measuring.inspect,
    "compare": measuring.compare,
}


class _Stopped(BaseException):
    """Also stands for Ctrl-C, since Python may kill itself over a KeyboardInterrupt we caught."""


def _stop(number: int, frame: object) -> NoReturn:
    """Unwinding removes the partial output."""
    raise _Stopped(number)


def _fail(message: object, status: int = 1) -> int:
    print(f"fp8ufuncs: {printable(str(message))}", file=sys.stderr)
    return status


def main(words: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Under nohup, a hang-up is to stay ignored.
    stops = {
        each: handler
        for each in signal.Signals
        if each.name in ("SIGINT", "SIGTERM", "SIGHUP")
        and (handler := signal.getsignal(each)) in (signal.SIG_DFL, signal.default_int_handler)
    }
    try:
        for each in stops:
            signal.signal(each, _stop)
        options = vars(parse(words))
        command = _COMMANDS[options.pop("command")]
        render = as_json if options.pop("json") else as_text
        print(render(command(**options, progress=progress_bar)), flush=True)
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
    finally:
        for each, handler in stops.items():
            signal.signal(each, handler)
    return 0
