"""Tensors are copied on two threads, and neither may hide an error."""

import threading

import pytest

import fp8ufuncs as f8
from fp8ufuncs._io.writing import run_in_pairs


@pytest.mark.parametrize("fails_in_caller", [False, True])
def test_an_error_on_either_thread_reaches_the_caller(fails_in_caller):
    f8.runtime.set_num_threads(2)
    caller, both = threading.current_thread(), threading.Barrier(2)

    def job():
        both.wait(60)
        if (threading.current_thread() is caller) == fails_in_caller:
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="the disk is full"):
        run_in_pairs([job, job])


@pytest.mark.parametrize("threads", [1, 2])
def test_every_job_runs_once_where_no_thread_is_wanted_or_can_start(monkeypatch, threads):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    f8.runtime.set_num_threads(threads)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    run_in_pairs(lambda index=index: done.append(index) for index in range(5))
    assert done == [0, 1, 2, 3, 4]
