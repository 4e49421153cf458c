"""Runs a command, and turns whatever stops it into one line."""

import errno
import io
import json
import os
import re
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
from .page import laid_out
from .printing import Answer, progress_bar
from .summaries import page_of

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

_MORE_SPACE = "free some space there, or write to another disk"
_CHECK_THE_PATH = "check the spelling of the path"
# What to do about the errors of the operating system, whose own words only say what happened.
_ADVICE = {
    errno.ENOENT: _CHECK_THE_PATH,
    errno.ENOTDIR: f"{_CHECK_THE_PATH}, as one of its folders is a file",
    errno.EISDIR: "give the name of a file",
    errno.ENAMETOOLONG: "use a shorter name",
    errno.ELOOP: "mend the link, which leads back to itself",
    errno.EACCES: "check its permissions, and those of the folders that hold it",
    errno.EPERM: "check who owns it and its folder",
    errno.EROFS: "write to another disk",
    errno.ENOSPC: _MORE_SPACE,
    errno.EDQUOT: _MORE_SPACE,
    errno.EFBIG: "raise the limit that `ulimit -f` shows, or write to another disk",
    errno.EMFILE: "raise the limit that `ulimit -n` shows",
    errno.EIO: "check the disk or the network share, and try again",
}


class _Stopped(BaseException):
    """A signal has stopped the command.

    Ctrl-C raises this too, because Python may kill itself over a KeyboardInterrupt that was caught.
    """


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


def _with_advice(error: OSError) -> str:
    seen = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if error.errno in _ADVICE and error.strerror == os.strerror(error.errno):
        advice = _ADVICE[error.errno]
        if error.errno == errno.ENOENT and re.fullmatch(r"\w[\w-]*/[\w.-]+", str(error.filename)):
            advice += ", or put hf:// in front if it is a name on the Hugging Face Hub"
        return f"{seen}: {advice}"
    return seen


def _run(words: list[str] | None, progress: Progress) -> str:
    options = vars(parse(words))
    command = _COMMANDS[options.pop("command")]
    wants_json, shows_all = options.pop("json"), options.pop("all", False)
    result = command(**options, progress=progress)
    if wants_json:
        fields = result.fields if isinstance(result, Answer) else result.as_dict()
        return json.dumps(fields, indent=2, allow_nan=False)
    return laid_out(result.page if isinstance(result, Answer) else page_of(result, shows_all))


def main(words: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _stopping_at_signals(progress_bar) as progress:
            print(_run(words, progress), flush=True)
    except UsageError as error:
        return _fail(error, 2)
    except (_Stopped, KeyboardInterrupt) as stop:
        number = stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT
        return _fail("interrupted" if number == signal.SIGINT else "stopped", 128 + number)
    except BrokenPipeError:  # as from `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(_with_advice(error))
    except MemoryError:
        return _fail("out of memory: close other programs, or set FP8UFUNCS_NUM_THREADS=1")
    except (ModuleNotFoundError, ValueError) as error:
        return _fail(error)
    return 0
