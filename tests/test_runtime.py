import os

import pytest

import fp8ufuncs as f8
from support import run_python

pytestmark = pytest.mark.slow

SETTINGS = ("FP8UFUNCS_TARGET", "FP8UFUNCS_NUM_THREADS", "OMP_NUM_THREADS")


def start(before="", **settings):
    environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    code = f"{before}\nfrom fp8ufuncs.runtime import *\nprint(target(), num_threads())"
    return run_python(code, env=environment | settings)


def test_the_fastest_target_is_the_default():
    assert f8.runtime.available_targets()[0] == "scalar"
    assert start().stdout.split()[0] == f8.runtime.available_targets()[-1]


def test_settings_show_in_the_config(target, capsys):
    f8.runtime.set_num_threads(5)
    assert (f8.runtime.target(), f8.runtime.num_threads()) == (target, 5)
    f8.show_config()
    rows = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines())
    assert (rows["target:"], rows["threads:"], rows["fp8ufuncs:"]) == (target, "5", f8.__version__)


def test_bad_settings_list_the_choices_and_change_nothing():
    before = f8.runtime.target(), f8.runtime.num_threads()
    with pytest.raises(ValueError, match=r"one of scalar.* not 'sse9'"):
        f8.runtime.set_target("sse9")
    for count in (0, -1, 257):
        with pytest.raises(ValueError, match="from 1 to 256"):
            f8.runtime.set_num_threads(count)
    with pytest.raises(TypeError):
        f8.runtime.set_num_threads(1.5)
    assert (f8.runtime.target(), f8.runtime.num_threads()) == before


def test_environment():
    ours = {"FP8UFUNCS_TARGET": "scalar", "FP8UFUNCS_NUM_THREADS": "3"}
    assert start(**ours, OMP_NUM_THREADS="1").stdout == "scalar 3\n"
    assert start(OMP_NUM_THREADS="1,4").stdout.split()[1] == "1"
    assert start(OMP_NUM_THREADS="many", FP8UFUNCS_TARGET="").stdout == start().stdout


@pytest.mark.parametrize(
    ("name", "choices"),
    [("FP8UFUNCS_TARGET", "one of scalar"), ("FP8UFUNCS_NUM_THREADS", "from 1")],
)
def test_bad_environment(name, choices):
    assert f"ValueError: {name} must be {choices}" in start(**{name: "x"}).stderr


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_threads_follow_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert start(pin).stdout.split()[1] == "1"
