"""Builds each Cython module of the package. The C kernels are linked into `engine` alone."""

import os
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("fp8ufuncs/_kernels")
SANITIZERS = os.environ.get("FP8UFUNCS_SANITIZERS")
CHECKED = bool(os.environ.get("FP8UFUNCS_CHECKED_BUILD") or SANITIZERS)
LINK_FLAGS = [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=all"] if SANITIZERS else []

if sys.platform == "win32":
    C_FLAGS = ["/std:c11"]
else:
    # Clang would fuse products with sums, which changes their last bits.
    C_FLAGS = ["-std=c11", "-ffp-contract=off", "-fvisibility=hidden"]
    C_FLAGS += ["-fno-math-errno"]  # so that square roots can be taken in vectors
    C_FLAGS += [] if CHECKED else ["-g0"]
if SANITIZERS:
    C_FLAGS += [*LINK_FLAGS, "-fno-wrapv"]  # Python's own flags would hide signed overflow


def extension(source: Path) -> Extension:
    kernels = sorted(KERNELS.glob("*.c")) if source.stem == "engine" else []
    # Kernels need -O3's unrolling. The other modules are glue, and -O2 builds them sooner.
    level = [] if sys.platform == "win32" else ["-O3" if kernels else "-O2"]
    return Extension(
        ".".join(source.with_suffix("").parts),
        sources=[path.as_posix() for path in (source, *kernels)],
        depends=[path.as_posix() for path in KERNELS.glob("**/*.h" if kernels else "*.h")],
        include_dirs=[KERNELS.as_posix(), np.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_4_API_VERSION"),
        ],
        extra_compile_args=C_FLAGS + level,
        extra_link_args=LINK_FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("fp8ufuncs").rglob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "autotestdict": False,
            "boundscheck": CHECKED,
            "nonecheck": CHECKED,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
