"""Our threads and the caller's. `make sanitize` runs this file under ThreadSanitizer."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fp8ufuncs as f8
from operations import ACCUMULATIONS, COLUMNS, Inputs, all_calls, fingerprint
from support import glibc, output_of, quietly, unsanitized

pytestmark = pytest.mark.slow

# A call for each way of sharing work: maps, maxima, totals, random bits, pieces and products.
SHARED = re.compile(
    r"casts.*: (from|to) (float32|int64)$|fp8_e4m3fn: stochastic from (float32|int64)"
    r"|: (add|less|exp|power|fmaximum of tame|sum None|np.max None|code_counts|cvt_sr_fp8_f32)$"
    r"|tame float32 by (tensor|rows)|matrix @ vector|searching fp8_e4m3fn: tensor"
    r"|unit sm90: any promoted|: cvt_scalef32_pk32_f32_fp6|neighbours fp8_e4m3fn: tame"
)
SHARED_IF_NARROW = re.compile(
    r"casts.*: from float32$|: (np.max None|pack vector)$|fp4 of 160 columns @ vector"
    r"|(named|searching) \w+4: tame float32 in whole|named nvfp4: tame float32"
)
EVERY = re.compile("")


def on_threads(count, function, call):
    f8.runtime.set_num_threads(count)
    return function(call)


@pytest.mark.parametrize(
    "names",
    [(SHARED, SHARED_IF_NARROW), pytest.param((EVERY, EVERY), marks=pytest.mark.exhaustive)],
    ids=["some", "all"],
)
def test_the_number_of_threads_changes_nothing(names):
    calls = all_calls(Inputs(2**23 // COLUMNS + 1), ["fp8_e4m3fn", "fp4_e2m1fn"])
    chosen = [name for name in calls if names["fp4" in name].search(name)]
    assert len(chosen) > 20
    for name in chosen:
        if name.startswith(ACCUMULATIONS):
            alone, shared = (np.float64(on_threads(n, quietly, calls[name])) for n in (1, 3))
            largest = np.abs(alone[np.isfinite(alone)]).max(initial=0)
            assert_allclose(shared, alone, rtol=0, atol=1e-4 * largest, err_msg=name)
        else:
            alone, shared = (on_threads(count, fingerprint, calls[name]) for count in (1, 3))
            assert shared == alone, name


def test_callers_race_to_build_tables_while_the_target_changes():
    code = """if True:
        import itertools, sys
        from concurrent.futures import ThreadPoolExecutor, wait
        from operations import changed_groups, f8
        sys.setswitchinterval(1e-5)
        targets = itertools.cycle(f8.runtime.available_targets())
        with ThreadPoolExecutor(6) as pool:
            jobs = [pool.submit(changed_groups, ["fp8_e5m2"]) for _ in range(6)]
            while wait(jobs, 1e-4).not_done:
                f8.runtime.set_target(next(targets))
        print([group for job in jobs for group in job.result()])
    """
    assert output_of(code) == "[]"


@glibc
@unsanitized
def test_work_completes_when_no_thread_can_start():
    code = """if True:
        import ctypes, threading, pytest
        from operations import f8, fingerprint, np
        x = np.random.default_rng(0).standard_normal((2**11, 2**12), np.float32)
        def work():
            q, qa = x.astype("fp8_e5m2"), f8.quantize(x, "fp8_e5m2", axis=0)
            return q, q.max(), f8.sum(q), q @ x[0], qa.codes, qa.dequantize()
        f8.runtime.set_num_threads(3)
        expected = fingerprint(work)
        libc, attributes = ctypes.CDLL(None), (ctypes.c_uint64 * 16)()
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**60))
        libc.pthread_setattr_default_np(attributes)
        pytest.raises(RuntimeError, threading.Thread().start)
        print(fingerprint(work) == expected)
    """
    assert output_of(code) == "True"


def test_work_completes_while_python_exits():
    code = """if True:
        import atexit, numpy as np, fp8ufuncs as f8
        f8.runtime.set_num_threads(2)
        atexit.register(lambda: print(f8.quantize(np.ones(2**22), "fp8_e5m2").codes.min()))
    """
    assert output_of(code) == "57344.0"
