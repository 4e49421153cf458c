"""`--update`."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fp8ufuncs as f8
from command import refusal, run, text
from files import LINEAR, contents, model_weights, write_model, write_virtual
from fp8ufuncs._io import parquet, raw
from fp8ufuncs._pipeline import updating

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

OUT, JOURNAL = Path("out"), Path("out", updating.JOURNAL)


def save(name, seed):
    (path := Path("in", f"{name}.npy")).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(seed).standard_normal((6, 32), np.float32))
    os.utime(path, (seed, seed))  # a file's clock may tick too slowly to tell two writes apart


@pytest.fixture(autouse=True)
def shards(in_a_new_folder):
    for seed, name in enumerate(["a", "b", "more/c"]):
        save(name, seed)


def update(*flags, command="quantize", source="in"):
    return run(command, source, OUT, "--update", *flags)["files"]


def identities():
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in OUT.rglob("*.*")}


def assert_as_a_plain_run(*flags, command="quantize", source="in"):
    run(command, source, "plain", "--force", *flags)
    ours = {path.relative_to(OUT): data for path, data in contents(OUT).items() if path != JOURNAL}
    assert ours == {
        path.relative_to("plain"): data for path, data in contents(Path("plain")).items()
    }


def test_only_new_and_changed_files_are_converted():
    assert update()["written"] == ["a.safetensors", "b.safetensors", "more/c.safetensors"]
    before = identities()
    save("b", 7), save("new/d", 8)
    summary = run("quantize", "in", OUT, "--update")
    assert list(summary["tensors"]) == ["b", "d"]
    assert summary["files"]["unchanged"] == ["a.safetensors", "more/c.safetensors"]
    changed = {path for path, identity in identities().items() if identity != before.get(path)}
    assert changed == {OUT / "b.safetensors", OUT / "new/d.safetensors", JOURNAL}
    assert_as_a_plain_run()


@pytest.mark.parametrize("source", ["in", "tables", "model"])
def test_with_nothing_changed_no_tensor_is_read_and_nothing_written(monkeypatch, source):
    Path("tables").mkdir()
    pq.write_table(pa.table({"x": [[1.0] * 32] * 3, "id": [1, 2, 3]}), "tables/a.parquet")
    write_model(Path("model"), model_weights() | fused_weights(), shards=2)
    flags = ["--format", "nvfp4", *["--kind", "parquet"] * (source == "tables")]
    update(*flags, source=source)
    before = identities()
    monkeypatch.setattr(raw.FlatFile, "read_runs", None)
    monkeypatch.setattr(parquet, "batches", None)
    assert "Wrote 0 file(s), and found" in text("quantize", source, OUT, "--update", *flags)
    assert identities() == before


def fused_weights(size=1):
    names = (f"model.layers.{layer}.mlp.up_proj.weight" for layer in (0, 1))
    return {name: np.full((128, 256), size, np.float32) for name in names}


def test_every_kind_of_change_is_seen():
    write_virtual("in/v.h5", {"../part.h5": np.ones((2, 4))})
    update()
    save("other", 0)  # it has the size and the time of a
    np.save("in/other.npy", np.ones((6, 32), np.float32))
    os.utime("in/other.npy", (0, 0))
    Path("in/other.npy").replace("in/a.npy")
    (OUT / "b.safetensors").unlink()
    (OUT / "more/c.safetensors").write_bytes(b"damaged")
    with h5py.File("part.h5", "a") as file:
        file["x"][0] = 5
    os.utime("part.h5", (1, 1))
    assert len(update()["written"]) == 4
    assert_as_a_plain_run()


def test_nothing_is_deleted():
    update()
    Path("in/a.npy").unlink()
    (OUT / "notes.txt").write_text("mine")
    before = contents(OUT)
    assert "no source any more: a.safetensors." in text("quantize", "in", OUT, "--update")
    assert contents(OUT) == before


@pytest.mark.parametrize("started", [["--update"], []], ids=["updated", "plain"])
@pytest.mark.parametrize(
    "flags",
    ["--format e5m2", "--scale tensor", "--search", "--exclude a", "--exclude c", "--kind hdf5"],
)
def test_two_sets_of_options_are_never_mixed(started, flags):
    run("quantize", "in", OUT, *started)
    for path in OUT.rglob("*.safetensors") if not started else ():
        os.utime(path, (2**32, 2**32))
    before = contents(OUT)
    save("0", 9)
    message = refusal("quantize", "in", OUT, "--update", *flags.split())
    assert "write to a new folder" in message and (flags in message or not started)
    assert contents(OUT) == before


def test_defaults_may_be_spelt_out_but_the_command_must_be_the_same():
    update("--include", "a", "--include", "b")
    same = "--format", "E4M3FN", "--scale", "row", "--include", "b", "--include", "a"
    assert update(*same)["written"] == []
    assert "not by `dequantize`" in refusal("dequantize", "in", OUT, "--update")


def test_a_folder_from_a_plain_run_is_checked_and_taken_over():
    run("quantize", "in", OUT)
    before = identities()
    save("b", 7), save("d", 8)
    assert sorted(update()["written"]) == ["b.safetensors", "d.safetensors"]
    assert identities()[OUT / "a.safetensors"] == before[OUT / "a.safetensors"]
    assert_as_a_plain_run()


def test_another_persons_file_is_not_overwritten():
    OUT.mkdir()
    f8.save(OUT / "a.safetensors", {"precious": np.ones(3)})
    os.utime(OUT / "a.safetensors", (0, 0))
    before = contents(OUT)
    error = refusal("quantize", "in", OUT, "--update")
    assert error.startswith(f"fp8ufuncs: {OUT / 'a.safetensors'}: is not what this command writes")
    assert "--force in place of --update, which deletes" in error
    assert contents(OUT) == before


@pytest.mark.parametrize("kind", ["safetensors", "parquet", "hdf5"])
def test_originals_are_not_overwritten_by_their_own_round_trip(kind):
    np.save("in/0.npy", np.arange(6))  # these two come back byte for byte
    np.save("in/1.npy", np.ones((0, 32), np.float32))
    run("dequantize", "in", OUT, "--kind", kind)
    (OUT / "0.parquet").unlink(missing_ok=True)  # a table needs a column of floats
    run("quantize", OUT, "q", "--kind", kind)
    before = contents(OUT)
    for _ in range(2):
        assert "is not what this command writes" in refusal(
            "dequantize", "q", OUT, "--update", "--kind", kind
        )
        assert contents(OUT) == before


def test_a_model_does_not_overwrite_the_files_of_another_folder():
    write_model(Path("model"), model_weights())
    Path("model/README.md").write_text("the model's")
    OUT.mkdir()
    (OUT / "README.md").write_text("mine")
    assert "has README.md, and nothing shows" in refusal("quantize", "model", OUT, "--update")
    assert contents(OUT) == {OUT / "README.md": b"mine"}
    run("quantize", "model", OUT, "--force")
    Path("model/README.md").write_text("newer")
    assert update(source="model")["written"] == []
    assert_as_a_plain_run(source="model")


@pytest.mark.parametrize("moves", [0, 1, 2])
@pytest.mark.parametrize("is_after_the_move", [False, True])
def test_a_killed_run_is_resumed(monkeypatch, moves, is_after_the_move):
    move, count = updating.Update._move, iter(range(9))

    def dying(*paths):
        is_last = next(count) == moves
        if is_after_the_move or not is_last:
            move(*paths)
        if is_last:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(updating.Update, "_move", staticmethod(dying))
        assert "interrupted" in refusal("quantize", "in", OUT, "--update")
    with JOURNAL.open("a") as file:
        file.write('\n{"file": "more/c.safe')
    assert len(update()["written"]) == 3 - moves - is_after_the_move
    assert update()["written"] == []
    assert_as_a_plain_run()


def test_a_first_file_that_fails_leaves_no_folder():
    pq.write_table(pa.table({"x": [[1.0, 2.0], None]}), "in/0.parquet")
    assert "row 1 is null" in refusal("quantize", "in", OUT, "--update")
    assert [path.name for path in Path().iterdir()] == ["in"]


def test_a_model_follows_a_change_in_a_layer_that_shares_a_scale():
    write_model(Path("model"), model_weights() | fused_weights(), shards=7)
    Path("model/tokenizer.json").write_text("{}")
    update("--format", "nvfp4", source="model")
    before = f8.load(OUT)[LINEAR[1]].tensor_scale
    write_model(Path("new"), model_weights() | fused_weights(100), shards=7)
    for path in Path("new").iterdir():
        if path.read_bytes() != Path("model", path.name).read_bytes():
            path.replace(Path("model", path.name))
    assert 2 < len(update("--format", "nvfp4", source="model")["written"]) < 7
    assert f8.load(OUT)[LINEAR[1]].tensor_scale > 10 * before
    assert_as_a_plain_run("--format", "nvfp4", source="model")
    shutil.copy(OUT / "model-00001-of-00007.safetensors", OUT / "model.safetensors")
    assert "a loader may take" in refusal("quantize", "model", OUT, "--update", "--format", "nvfp4")


@pytest.mark.parametrize("words", [["dequantize"], ["requantize", "--format", "mxfp4"]])
def test_the_other_commands(words):
    run("quantize", "in", "q", "--kind", "hdf5")
    command, *flags = words
    assert len(update(*flags, command=command, source="q")["written"]) == 3
    assert update(*flags, command=command, source="q")["written"] == []
    assert_as_a_plain_run(*flags, command=command, source="q")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in out --force", "cannot go with --force"),
        ("in out.parquet", "--update is for a folder of files"),
        ("in/a.npy out", "--update is for a folder of files"),
        ("in in/out", "is inside the source"),
        ("in in", "is or holds the source"),
        ("in missing/out", "missing: no such folder"),
    ],
)
def test_what_cannot_be_updated(words, message):
    assert message in refusal("quantize", *words.split(), "--update")


@pytest.mark.parametrize(
    ("first_line", "message"), [("", "is damaged"), ('{"version": 2}', "upgrade")]
)
def test_a_journal_that_cannot_be_read(first_line, message):
    update()
    JOURNAL.write_text(first_line)
    assert message in refusal("quantize", "in", OUT, "--update")
