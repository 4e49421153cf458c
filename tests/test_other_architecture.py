"""Under emulation, the other architecture's kernels give the bits of those tested natively."""

import platform
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

import fp8ufuncs as f8

TESTS = Path(__file__).parent
KERNELS = TESTS.parent / "fp8ufuncs" / "_kernels"
OTHER, ITS_TARGET = ("x86_64", "avx2") if platform.machine() == "aarch64" else ("aarch64", "neon")
COMPILER, EMULATOR = f"{OTHER}-linux-gnu-gcc", f"qemu-{OTHER}"


def digests(program, compiler, *emulator):
    flags = ["-std=c11", "-O3", "-Wall", "-Werror", "-static", "-pthread", f"-I{KERNELS}"]
    sources = [TESTS / "kernel_driver.c", *KERNELS.glob("*.c")]
    subprocess.run([compiler, *flags, *sources, "-lm", "-o", program], check=True)
    by_target = defaultdict(dict)
    for line in subprocess.check_output([*emulator, program], text=True).splitlines():
        target, kernel, digest = line.split()
        by_target[target][kernel] = digest
    return by_target


@pytest.mark.skipif(
    not all(map(shutil.which, ["gcc", COMPILER, EMULATOR])), reason=f"needs {COMPILER}, {EMULATOR}"
)
def test_every_kernel_agrees(tmp_path):
    native = digests(tmp_path / "native", "gcc")
    emulated = digests(tmp_path / "other", COMPILER, EMULATOR, "-cpu", "max")
    assert tuple(native) == f8.runtime.available_targets()
    assert ITS_TARGET in emulated
    expected = native["scalar"]
    assert len({*expected.values()}) == len(expected) > 10
    for target, found in [*native.items(), *emulated.items()]:
        assert found == expected, target
