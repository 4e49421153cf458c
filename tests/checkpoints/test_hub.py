"""hf:// sources, through the real huggingface_hub and a stand-in for the Hub on this machine."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants

import fp8ufuncs as f8
from command import refusal, run
from files import LINEAR, contents, model_weights, write_model
from support import assert_codes

API = re.compile(r"/api/(models|datasets)/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?/?")
FILE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def sha(data):
    return hashlib.sha1(data).hexdigest()


class Hub(BaseHTTPRequestHandler):
    """Serves the folders hub/models/ORG/NAME and hub/datasets/ORG/NAME."""

    def do_GET(self):
        address = unquote(urlsplit(self.path).path)
        api, file = API.fullmatch(address), FILE.fullmatch(address)
        if not (found := api or file):
            return self.answer(404)
        folder = Path("hub", found[1] or "models", found[2])
        if not folder.exists():
            return self.answer(404, **{"X-Error-Code": "RepoNotFound"})
        files = {
            path.relative_to(folder).as_posix(): data
            for path, data in contents(folder).items()
            if data is not None
        }
        commit = sha(repr(sorted(files.items())).encode())
        if (api[4] if api else file[3]) not in (None, "main", commit):
            return self.answer(404, **{"X-Error-Code": "RevisionNotFound"})
        if file:
            self.server.fetched += [file[4]] * (self.command == "GET")
            data = files[file[4]]
            return self.answer(200, data, ETag=sha(data), **{"X-Repo-Commit": commit})
        tree = [
            {"type": "file", "path": name, "size": len(data), "oid": sha(data)}
            for name, data in files.items()
        ]
        body = tree if api[3] == "tree" else {"id": api[2], "sha": commit}
        return self.answer(200, json.dumps(body).encode())

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(in_a_new_folder, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched, address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        Path("hub/models/org").mkdir(parents=True)
        yield server
        server.shutdown()


def add_model(shards):
    folder = write_model(Path("hub/models/org/tiny"), model_weights((8, 32)), shards=shards)
    needed = {path.name for path in folder.iterdir()}
    (folder / "onnx").mkdir()
    for name in ("tokenizer.json", "pytorch_model.bin", "onnx/model.onnx", "onnx/config.json"):
        (folder / name).write_text("{}")
    (folder / "consolidated.safetensors").write_text("another copy of the weights")
    return folder, needed


def add_shard(name, value):
    (path := Path("hub/datasets/org/docs", name)).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"emb": [[float(value)] * 4], "id": [value]}), path)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_model_gives_what_its_folder_does_from_only_the_files_needed(hub, shards):
    folder, needed = add_model(shards)
    assert run("inspect", "hf://org/tiny")["tensors"] == run("inspect", folder)["tensors"]
    assert sorted(hub.fetched) == sorted(needed)
    run("quantize", "hf://org/tiny@main", "a")
    assert sorted(hub.fetched) == sorted({*needed, "tokenizer.json"})
    run("quantize", folder, "b")
    a, b = ({path.name: data for path, data in contents(Path(name)).items()} for name in "ab")
    assert a == b
    for load in f8.load, f8.load_model:
        assert_codes(load("hf://org/tiny")[LINEAR[0]], model_weights((8, 32))[LINEAR[0]])


def test_a_part_of_a_dataset_is_the_same_whatever_the_cache_holds(hub):
    for value, name in enumerate(["data/test-0", "data/train-0", "data/train-[1]", "more/a"]):
        add_shard(f"{name}.parquet", value)
    Path("hub/datasets/org/docs/pictures.tar").write_text("large")
    parts = {"/data/train-*": [1, 2], "/data/train-[1].parquet": [2], "/more/": [3]}
    for _ in range(2):
        for part, ids in (*parts.items(), ("", [0, 1, 2, 3])):
            f8.quantize_files(f"hf://datasets/org/docs{part}", "q.parquet", force=True)
            assert pq.read_table("q.parquet")["id"].to_pylist() == ids
    assert [Path(name).stem for name in hub.fetched[2:]] == ["a", "test-0"]


def test_a_new_shard_is_all_that_an_update_fetches_and_converts(hub):
    add_shard("a.parquet", 1)
    run("quantize", "hf://datasets/org/docs", "q", "--update")
    add_shard("b.parquet", 2)
    found = run("quantize", "hf://datasets/org/docs", "q", "--update")
    assert (found["files"]["written"], hub.fetched) == (
        ["b.safetensors"],
        ["a.parquet", "b.parquet"],
    )


def test_one_file_comes_with_what_describes_it():
    folder, _ = add_model(1)
    f8.save(folder / "model.safetensors", {LINEAR[0]: np.full((2, 2), 448, f8.fp8_e4m3fn)})
    (folder / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')
    assert "hf_quant_config.json" in refusal(
        "dequantize", "hf://org/tiny/model.safetensors", "d.npz"
    )


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://org/nothing", "hf://org/nothing: was not found"),
        ("hf://org/tiny@v9", "has no such revision"),
        ("hf://org/tiny/missing.npy", "has no such file"),
        ("hf://org/tiny/onnx", "has no file that ends in .safetensors"),
        ("hf://datasets/org", "is not an address like"),
        ("hf://", "is not an address like"),
    ],
)
def test_a_wrong_address_gets_one_line(address, message):
    add_model(1)
    assert message in refusal("quantize", address, "q")
    assert not Path("q").exists()


def test_with_no_network_only_the_cache_serves(hub):
    add_shard("a.parquet", 1), add_shard("b.parquet", 2)
    expected = run("inspect", "hf://datasets/org/docs/a.parquet")["tensors"]
    hub.shutdown(), hub.server_close()
    assert run("inspect", "hf://datasets/org/docs/a.parquet")["tensors"] == expected
    for address in "hf://datasets/org/docs", "hf://org/other":
        assert f"{address}: cannot reach the Hub" in refusal("quantize", address, "q")


def test_the_destination_is_checked_before_any_download(hub):
    add_model(1)
    Path("q.npz").write_text("old")
    assert "already exists" in refusal("quantize", "hf://org/tiny", "q.npz")
    assert "only the source may be on the Hub" in refusal("quantize", "hf://org/tiny", "hf://org/q")
    assert hub.fetched == []
