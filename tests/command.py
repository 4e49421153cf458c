"""Runs the fp8ufuncs command in this process, or in another with COMMAND."""

import io
import json
import os
import re
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from fp8ufuncs._cli.main import main

COMMAND = [sys.executable, "-m", "fp8ufuncs"]


def commands_in(markdown):
    """The arguments of each command in a page's shell blocks. Prose may start with its name too."""
    scripts = "".join(re.findall(r"(?s)```sh\n(.*?)```", markdown))
    lines = re.findall(r"(?m)^fp8ufuncs (.*)", scripts)
    return [shlex.split(line, comments=True) for line in lines]


def outcome(*words, columns=10_000):
    """By default the terminal is so wide that nothing is wrapped."""
    with (
        mock.patch.dict(os.environ, COLUMNS=str(columns)),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as error,
    ):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:  # from --help
            status = stop.code
    return status, out.getvalue(), error.getvalue()


def text(*words, **terminal):
    status, out, error = outcome(*words, **terminal)
    assert (status, error) == (0, "")
    return out


def run(*words):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text(*words, "--json"), parse_constant=refuse)


def refusal(*words):
    status, out, error = outcome(*words)
    assert (status > 0, out, error.count("\n")) == (True, "", 1), error
    return error
