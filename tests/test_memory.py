"""No operation touches memory that is not its own, or keeps any."""

import ctypes
import gc
import mmap
import re
import sys
from functools import partial

import numpy as np
import pytest

import fp8ufuncs as f8
from operations import Inputs, all_calls, fingerprint
from support import glibc, output_of, posix, unsanitized

E4M3 = f8.fp8_e4m3fn
FORMATS = ["fp8_e4m3fn", "fp8_e8m0fnu", "fp4_e2m1fn", "fp6_e3m2fn"]
PACKED = re.compile(r"packing|(named|searching) .*(tame float32|any float16)|.*fp4 of")


def guarded(array, at_end):
    """A read-only copy, beside a page that may not even be read."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    inner = pages[mmap.PAGESIZE : -mmap.PAGESIZE]
    copy = (inner[-array.nbytes :] if at_end else inner[: array.nbytes]).view(array.dtype)
    copy[...] = array
    for part, rights in ((pages, 0), (inner, mmap.PROT_READ)):
        address, size = ctypes.c_void_p(part.ctypes.data), ctypes.c_size_t(part.size)
        assert ctypes.CDLL(None).mprotect(address, size, rights) == 0
    return copy


@posix
@pytest.mark.parametrize(("rows", "at_end"), [(1, True), (64, True), (70, True), (70, False)])
def test_inputs_beside_a_guard_page(target, rows, at_end):
    plain = all_calls(Inputs(rows), FORMATS)
    for name, call in all_calls(Inputs(rows, partial(guarded, at_end=at_end)), FORMATS).items():
        assert fingerprint(call) == fingerprint(plain[name]) or "accumulations" in name, name


def refusal(error, function, *arguments, **keywords):
    def call():
        with np.errstate(all="raise"), pytest.raises(error):
            function(*arguments, **keywords)

    return call


def other_calls(q, x):
    return [
        lambda: (q[0], q.tolist(), hash(q[1]), repr(q[2]), q[1] * 2, E4M3("1.5"), np.finfo(E4M3)),
        lambda: (np.result_type(q, 1.0), q + x, q.astype(object).astype(E4M3), q[::2].copy()),
        refusal(FloatingPointError, np.float32([1e9]).astype, E4M3),
        refusal(FloatingPointError, E4M3, 1e9),
        refusal(ValueError, E4M3, "text"),
        refusal(TypeError, q.sum, dtype=E4M3),
        refusal(OverflowError, f8.convert, x[::2], E4M3, overflow="raise"),
        refusal(ValueError, f8.gfx940.cvt_f32_fp8, 0, 4),
        refusal(ValueError, f8.quantize, np.float32([np.nan]), E4M3, nan_policy="raise"),
    ]


def bytes_from_malloc():
    class Counts(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Counts
    counts = mallinfo().counts
    return counts[4] + counts[7]  # mapped, and in the heap


def check_that_nothing_is_kept(count):
    make = Inputs(1)
    calls = [*all_calls(make, FORMATS[:1]).values(), *other_calls(make(E4M3), make("float32"))]
    calls += [call for name, call in all_calls(make, ["fp4_e2m1fn"]).items() if PACKED.match(name)]
    dtypes = [np.dtype(each) for each in (E4M3, "fp8_e5m2", "bfloat16", *"efd?Iq")]
    watched = [*make.made.values(), *dtypes, *map(type, dtypes), E4M3, True, False]
    rounds = -(-count // len(calls))

    def held_after(rounds):
        with np.errstate(all="ignore"):
            for call in calls * rounds:
                call()
        # Python's cache of attributes keeps their names alive, in slots chosen by address.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        # malloc's least block is 32 bytes, and NumPy keeps some small ones for reuse.
        blocks = bytes_from_malloc() // 32, sys.getallocatedblocks()
        return np.array([*blocks, *map(sys.getrefcount, watched)])

    held_after(rounds)
    before = held_after(1)
    changes = held_after(rounds) - before
    assert np.abs(changes).max() < rounds, changes


@glibc
@unsanitized
@pytest.mark.parametrize("count", [50_000, pytest.param(10**6, marks=pytest.mark.exhaustive)])
def test_calls_keep_no_memory_and_no_references(count):
    """In a new process, since the threads that other tests leave behind allocate too."""
    output_of(f"import test_memory; test_memory.check_that_nothing_is_kept({count})")
