"""Times fp8ufuncs beside its peers, and rewrites the figures in docs/performance.md.

`python -m benchmarks.compare [SECTION [WORD ...]]`. With words, it only prints the cases whose
names hold one of them.
"""

import os
import subprocess
import sys

HELD_TO_AVX2 = {
    "FP8UFUNCS_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}
# Each section's CPUs and settings, which libraries read as they are imported.
SECTIONS = {
    "one-thread": (1, {}),
    "two-threads": (2, {}),
    "avx2": (1, HELD_TO_AVX2),
    "scalar": (1, {"FP8UFUNCS_TARGET": "scalar"}),
    "cliffs": (1, {}),
    "growth": (1, {}),
}

if len(sys.argv) == 1:
    for section in SECTIONS:
        subprocess.run([sys.executable, "-m", __package__, section], check=True)
    sys.exit()

section, *words = sys.argv[1:]
if section not in SECTIONS:
    sys.exit(f"the sections are {', '.join(SECTIONS)}")
cpus, settings = SECTIONS[section]
os.environ |= settings | dict.fromkeys(["OMP_NUM_THREADS", "FP8UFUNCS_NUM_THREADS"], str(cpus))
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cpus:])

from . import sections  # noqa: E402

sections.run(section, words)
