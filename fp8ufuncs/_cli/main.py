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
    pass


def _stop(number: int, frame: object) -> NoReturn:
    """Unwinding removes the partial output."""
    raise _Stopped(number)


def _fail(message: object, status: int = 1) -> int:
    print(f"fp8ufuncs: {printable(str(message))}", file=sys.stderr)
    return status


def main(words: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    stops = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    # Under nohup, a hang-up is to stay ignored.
    stops = [each for each in stops if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for each in stops:
            signal.signal(each, _stop)
        options = vars(parse(words))
        command = _COMMANDS[options.pop("command")]
        render = as_json if options.pop("json") else as_text
        print(render(command(**options, progress=progress_bar)), flush=True)
    except UsageError as error:
        return _fail(error, 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    except _Stopped as stop:
        return _fail("stopped", 128 + stop.args[0])
    except BrokenPipeError:  # as from `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        return _fail("out of memory")
    except (ModuleNotFoundError, ValueError) as error:
        return _fail(error)
    finally:
        for each in stops:
            signal.signal(each, signal.SIG_DFL)
    return 0
