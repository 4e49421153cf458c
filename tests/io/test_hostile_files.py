"""Text that is mangled, or past the limits."""

import json
import random
import subprocess

import pytest

import fp8ufuncs as f8
import fuzz
from command import COMMAND
from support import posix, unsanitized

pytestmark = pytest.mark.slow

LIMIT = 100_000_000


@pytest.mark.parametrize("parser", fuzz.TARGETS)
def test_mangled_text_works_or_is_refused(tmp_path, parser):
    write, seeds = fuzz.TARGETS[parser]
    choices, outcomes = random.Random(0), set()
    for text in [json.dumps(seed).encode() for seed in seeds]:
        assert fuzz.check(write, tmp_path, text)
        outcomes |= {fuzz.check(write, tmp_path, fuzz.mutated(text, choices)) for _ in range(100)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("parser", fuzz.TARGETS)
@pytest.mark.parametrize("padding", [0, 200_000])
def test_the_limit_on_nesting_is_exact_and_ignores_strings(tmp_path, parser, padding):
    write, (seed, *_) = fuzz.TARGETS[parser]

    def nested(levels):
        value = ["\\", '"' + "[{" * padding, "]" * 99]
        for _ in range(levels - 3):
            value = [value]
        # Unknown keys within a tensor's entry mean nothing.
        tree = seed | {"x": fuzz.HEADER["x"] | {"first": "[" * padding, "extra": value}}
        return write(tmp_path, json.dumps(tree).encode())

    assert f8.load(nested(64))
    with pytest.raises(f8.FileFormatError, match="the limit is 64 levels"):
        f8.load(nested(65))


@posix
@unsanitized
@pytest.mark.parametrize(
    ("parser", "size", "cause"),
    [
        ("header", LIMIT + 1, "too large"),
        ("config", LIMIT + 1, "too large"),
        ("header", LIMIT, "nested"),
    ],
)
def test_text_past_a_limit_is_refused_in_little_memory(tmp_path, parser, size, cause):
    import resource

    # Parsed, these lists would take more than the cap.
    text = (b"[" + b"[]," * (LIMIT // 3 - 99)).ljust(size, b"[")
    done = subprocess.run(
        [*COMMAND, "inspect", fuzz.TARGETS[parser][0](tmp_path, text)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (1, 1, True)
