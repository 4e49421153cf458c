"""Whatever befalls the command, DST is as it was or is the whole result."""

import ctypes
import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from tqdm import tqdm

import fp8ufuncs as f8
from command import COMMAND, outcome, refusal, run
from files import contents, model_weights, write_model
from fp8ufuncs._cli.main import main
from fp8ufuncs._io import atomic
from support import glibc, posix, run_python

pytestmark = [posix, pytest.mark.slow]
KINDS = pytest.mark.parametrize("out", ["out.safetensors", "out.zarr", "out"])
TOO_LARGE = os.strerror(errno.EFBIG)
TOO_LARGE += ": raise the limit that `ulimit -f` shows, or write to another disk"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(Path("model"), model_weights(), shards=3)


def job(out, *flags):
    return [
        "quantize",
        "model" if out == "out" else "model/model-00001-of-00003.safetensors",
        out,
        *flags,
    ]


def state(out):
    return Path(out).read_bytes() if Path(out).is_file() else contents(Path(out))


def in_new_process(words, prepare):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [*COMMAND, *words], preexec_fn=prepare, env=environment, capture_output=True, text=True
    )
    return done.returncode, done.stderr


@KINDS
def test_a_full_disk(tmp_path, out):
    import resource

    run(*job(out, "--scale", "tensor"))
    before = contents(tmp_path)
    found = in_new_process(
        job(out, "--force"), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert found == (1, f"fp8ufuncs: {out}: {TOO_LARGE}\n")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", [".parquet", ".h5"])
def test_a_disk_that_fills_at_any_point_of_a_table(tmp_path, suffix, rng):
    np.savez("x.npz", x=rng.standard_normal((2000, 40)), id=np.arange(2000))
    run("quantize", "x.npz", source := f"q{suffix}")
    run("dequantize", source, out := f"d{suffix}")
    before, size = contents(tmp_path), Path(out).stat().st_size
    code = f"""if True:
        import resource
        from fp8ufuncs._cli.main import main
        for size in (0, 999, {size // 2}, {size - 1}):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
            assert main(["dequantize", "{source}", "{out}", "--force"]) == 1
    """
    done = run_python(f"import sys; sys.dont_write_bytecode = True\n{code}")
    line = f"fp8ufuncs: {out}: {TOO_LARGE}\n"
    assert (done.returncode, done.stderr) == (0, 4 * line)
    assert contents(tmp_path) == before


@KINDS
def test_a_read_only_destination(tmp_path, out):
    run(*job(out, "--scale", "tensor"))
    before = contents(tmp_path)
    Path(out).chmod(0o555)
    advice = "make it writable, or choose another name"
    assert refusal(*job(out, "--force")) == f"fp8ufuncs: {out}: is read-only: {advice}\n"
    if out.endswith("safetensors"):
        with pytest.raises(PermissionError):
            f8.save(out, {})
    assert contents(tmp_path) == before


@glibc
def test_a_read_only_parent(tmp_path):
    def obey_permissions():
        ctypes.CDLL(None).prctl(24, 1)  # root gives up CAP_DAC_OVERRIDE

    run(*job("out", "--scale", "tensor"))
    before = contents(tmp_path)
    tmp_path.chmod(0o555)
    found = in_new_process(job("out", "--force"), obey_permissions)
    advice = "check its permissions, and those of the folders that hold it"
    assert found == (1, f"fp8ufuncs: out: {os.strerror(errno.EACCES)}: {advice}\n")
    assert contents(tmp_path) == before


@KINDS
def test_another_command_finishes_first(tmp_path, monkeypatch, out):
    add, theirs = atomic._add, {}

    def after_the_other(new, destination):
        monkeypatch.setattr(atomic, "_add", add)
        run(*job(out, "--scale", "tensor"))
        theirs[out] = state(out)
        add(new, destination)

    monkeypatch.setattr(atomic, "_add", after_the_other)
    assert "already exists" in refusal(*job(out))
    assert state(out) == theirs[out]
    assert not any(tmp_path.glob(".*"))


def test_a_file_system_with_no_links(monkeypatch):
    def refuse(*paths):
        raise PermissionError(errno.EPERM, "no links")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert outcome(*job("out.safetensors"))[0] == 0
    assert f8.load("out.safetensors")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_stopped_command_says_so_and_leaves_nothing(tmp_path, name):
    np.lib.format.open_memmap("sparse.npy", "w+", np.float16, (2**21, 2**12))
    before = set(tmp_path.iterdir())
    with subprocess.Popen(
        [*COMMAND, "quantize", "sparse.npy", "out.safetensors"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(tmp_path.glob(".*.partial/*")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(number := getattr(signal, name))
        assert process.stderr.read().count(b"\n") == 1
    assert (process.returncode, set(tmp_path.iterdir())) == (128 + number, before)


# A signal may arrive in either of these places, since a command's late imports run both.
AWKWARD_PLACES = {
    "generated code": "exec('signal.raise_signal(number); pass')",
    "finalizer": "weakref.finalize(set(), lambda: [signal.raise_signal(number)])",
}


@pytest.mark.parametrize("place", AWKWARD_PLACES)
@pytest.mark.parametrize(
    ("name", "status", "said"),
    [("SIGINT", 130, b"fp8ufuncs: interrupted\n"), ("SIGTERM", 143, b"fp8ufuncs: stopped\n")],
)
def test_a_signal_inside_an_awkward_place(tmp_path, place, name, status, said):
    (tmp_path / "signalled.py").write_text(
        "import signal, weakref\n"
        "from fp8ufuncs._cli import main, printing\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"number = signal.{name}\n"
        "def progress_bar(total):\n"
        f"    {AWKWARD_PLACES[place]}\n"
        "    return printing.progress_bar(total)\n"
        "main.progress_bar = progress_bar\n"
        "raise SystemExit(main.main())\n"
    )
    done = subprocess.run([sys.executable, "-m", "signalled", *job("out")], capture_output=True)
    assert (done.returncode, done.stderr) == (status, said)
    assert not Path("out").exists()


def started(words):
    """A fork, so that a signal falls in the work rather than in the imports."""
    if not (child := os.fork()):
        try:
            # Forks would share tqdm's lock, which one that is killed may never release.
            tqdm.set_lock(threading.RLock())
            os._exit(main(words))
        finally:
            os._exit(99)
    return child


@KINDS
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("count", [10, pytest.param(300, marks=pytest.mark.exhaustive)])
def test_kills_at_random_moments_and_two_commands_at_once(tmp_path, out, count):
    jobs, wholes = [job(out, "--force", "--scale", each) for each in ("row", "tensor")], []
    for words in jobs:
        start = time.perf_counter()
        assert os.waitpid(started(words), 0)[1] == 0
        seconds = time.perf_counter() - start
        wholes.append(state(out))
    choices = random.Random(0)
    for _ in range(count):
        children = [started(words) for words in choices.sample(jobs, choices.choice([1, 2]))]
        time.sleep(choices.uniform(0, 1.2 * seconds))
        os.kill(children[0], choices.choice([signal.SIGKILL, signal.SIGTERM]))
        for child in children:
            os.waitpid(child, 0)
        if not Path(out).exists():  # between the two renames that replace a folder
            max(tmp_path.glob(".*.partial/old"), key=os.path.getctime).rename(out)
        assert state(out) in wholes
        assert {each.name for each in tmp_path.glob("[!.]*")} == {"model", out}
