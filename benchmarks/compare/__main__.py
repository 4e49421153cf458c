"""Times fp8ufuncs beside its peers on one thread, and rewrites the figures in docs/performance.md.

With words as arguments, it only prints the cases whose names hold one of them.
"""

import os
import sys

# Before the peers start their thread pools.
os.environ["OMP_NUM_THREADS"] = os.environ["FP8UFUNCS_NUM_THREADS"] = "1"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

from . import cases, report
from .timing import measure

words = sys.argv[1:]
results = []
for case in cases.all_cases():
    if not words or any(word in case.name for word in words):
        results.append(measure(case))
        print(report.row(results[-1]), flush=True)
if not words:
    report.write(results)
