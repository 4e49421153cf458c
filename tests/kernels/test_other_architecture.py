"""Under emulation, other CPUs give the bits of this one, which runs under ASan and UBSan."""

import platform
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fp8ufuncs as f8

pytestmark = pytest.mark.emulated

TESTS = Path(__file__).parents[1]
KERNELS = TESTS.parent / "fp8ufuncs" / "_kernels"
OTHER, ITS_TARGET = ("x86_64", "avx2") if platform.machine() == "aarch64" else ("aarch64", "neon")
SANITIZED = ["-Og", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SANITIZED += ["-Dalways_inline="]  # checking every inlined copy would take far longer to compile


def digests(program, compiler, flags, *emulator):
    flags = [
        *flags,
        "-std=c11",
        "-ffp-contract=off",
        "-Wall",
        "-Werror",
        "-pthread",
        f"-I{KERNELS}",
    ]
    sources = [TESTS / "kernels" / "driver" / "main.c", *KERNELS.glob("*.c")]
    subprocess.run([compiler, *flags, *sources, "-lm", "-o", program], check=True)
    by_target = defaultdict(dict)
    for line in subprocess.check_output([*emulator, program], text=True).splitlines():
        target, kernel, digest = line.split()
        by_target[target][kernel] = digest
    return by_target


def test_every_kernel_agrees(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(digests, tmp_path / "native", "gcc", SANITIZED)
        emulator = f"qemu-{OTHER}", "-cpu", "max"
        emulated = digests(
            tmp_path / "other", f"{OTHER}-linux-gnu-gcc", ["-O3", "-static"], *emulator
        )
    native = building.result()
    assert tuple(native) == f8.runtime.available_targets()
    assert ITS_TARGET in emulated
    expected = native["scalar"]
    assert len({*expected.values()}) == len(expected) > 10
    for target, found in [*native.items(), *emulated.items()]:
        assert found == expected, target


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs this very Python")
def test_an_x86_without_avx_picks_scalar(monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it could force AVX on NumPy
    code = "from operations import *; print(f8.runtime.target(), changed_groups(FORMATS[:1]))"
    words = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", code]
    assert subprocess.check_output(words, cwd=TESTS, text=True) == "scalar []\n"


@pytest.mark.parametrize("compiler", ["gcc", f"{OTHER}-linux-gnu-gcc"])
def test_the_kernels_give_no_warning(compiler):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    subprocess.run([compiler, *flags, *KERNELS.glob("*.c")], check=True)
