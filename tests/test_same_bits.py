"""Every build, on every machine, gives the bits that stored/digests.json records.

Other tests show that those bits are right.
"""

import platform

import pytest

from operations import ACCUMULATIONS, DIGESTS, Inputs, changed_groups, groups
from support import glibc, output_of, posix

# The word of glibc's fenv_t that holds the modes, and its bits that flush inputs and results.
FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}


@pytest.mark.unsampled
def test_on_each_target(target):
    assert changed_groups() == []


def test_every_digest_is_checked():
    assert DIGESTS.keys() <= dict(groups(Inputs(1))).keys()


@pytest.mark.exhaustive
def test_every_operation_has_a_digest_before_a_release():
    assert dict(groups(Inputs(1))).keys() - DIGESTS.keys() == {ACCUMULATIONS}


@glibc
@pytest.mark.skipif(platform.machine() not in FLUSH_BITS, reason="its fenv_t is not known")
def test_when_subnormals_are_flushed_to_zero():
    word, bits = FLUSH_BITS[platform.machine()]
    code = f"""if True:
        import ctypes, sys
        libm, modes = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(modes)
        modes[{word}] |= {bits}
        libm.fesetenv(modes)
        import operations
        print(operations.changed_groups(), sys.float_info.min / 2)
    """
    assert output_of(code) == "[] 0.0"


@pytest.mark.slow
@posix
def test_in_a_child_that_is_forked_while_threads_work():
    code = """if True:
        import os, signal, threading, warnings
        from operations import changed_groups, f8, np
        f8.runtime.set_num_threads(3)
        x = np.ones(2**22, np.float32)
        def work():
            return f8.sum(x.astype("fp8_e5m2")), f8.sum(f8.quantize(x, "fp8_e5m2").codes)
        def keep_working():
            while not done.is_set():
                work()
        expected, done = work(), threading.Event()
        (thread := threading.Thread(target=keep_working)).start()
        with warnings.catch_warnings(action="ignore"):
            is_child = not os.fork()
        if is_child:
            signal.alarm(600)
            print(changed_groups(["fp8_e4m3fn"]), work() == expected, flush=True)
            os._exit(0)
        done.set()
        os.wait()
    """
    assert output_of(code) == "[] True"
