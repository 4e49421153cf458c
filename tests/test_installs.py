"""Each way of installing, into a new environment outside the checkout, runs the README."""

import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from command import commands_in
from files import model_weights, write_model

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The wheel is built from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return folder


def test_the_source_archive_has_no_tests_that_could_not_run(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        folders = {name.split("/")[1] for name in archive.getnames() if "/" in name}
    assert "fp8ufuncs" in folders and "tests" not in folders


@pytest.mark.parametrize("kind", ["*.whl", "*.tar.gz", "git"])
def test_the_readme_works(tmp_path, dist, kind):
    def run(program, *words):
        return subprocess.check_output([tmp_path / "env/bin" / program, *words], cwd=tmp_path)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    run("pip", "install", f"git+{ROOT.as_uri()}" if kind == "git" else next(dist.glob(kind)))
    place = Path(run("python", "-c", "import fp8ufuncs as f; print(*f.__path__)").decode().strip())
    assert place.is_relative_to(tmp_path)
    assert (place / "py.typed").exists() and (place / "_native" / "engine.pyi").exists()

    run("python", "-m", "doctest", ROOT / "README.md")
    np.save(tmp_path / "embeddings.npy", np.ones((4, 8)))
    write_model(tmp_path / "SmolLM2-135M-Instruct", model_weights())
    commands = commands_in((ROOT / "README.md").read_text("utf-8"))
    assert commands
    for command in commands:
        assert b"Quantized" in run("fp8ufuncs", *command)
