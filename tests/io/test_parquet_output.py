"""Parquet as a destination. pyarrow and ml_dtypes judge what was written."""

import datetime
import decimal
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fp8ufuncs as f8
from command import refusal, run
from fp8ufuncs._io import parquet
from fp8ufuncs._io.datasets import parquet_writer, window
from support import assert_codes

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

ROWS = 23
SCHEMES = {
    "--format e5m2": {"dtype": "e5m2", "axis": 0},
    "--scale tensor": {"dtype": "e4m3fn"},
    "--scale block:4x16 --format e3m4": {"dtype": "e3m4", "block": (4, 16)},
    "--scale block:99x1 --search": {"dtype": "e4m3fn", "block": (99, 1), "search": True},
    "--format e2m3fn": {"dtype": "e2m3fn", "axis": 0},
    "--format mxfp4": {"dtype": "mxfp4"},
    "--format nvfp4": {"dtype": "nvfp4"},
}


def lists(x):
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])


def matrix(table, name):
    cells = table[name].combine_chunks()
    is_list = pa.types.is_fixed_size_list(cells.type)
    return np.asarray(cells.flatten() if is_list else cells).reshape(len(table), -1)


def write(path, x, row_group_size=7, **others):
    pq.write_table(pa.table({"emb": lists(x), **others}), path, row_group_size=row_group_size)


def assert_same(found, expected):
    assert (found.block, found.tensor_scale) == (expected.block, expected.tensor_scale)
    assert_codes(found.codes, expected.codes)
    assert_codes(found.scales, expected.scales)


@pytest.fixture
def x(rng):
    return np.float32(rng.standard_normal((ROWS, 45)) * rng.uniform(0.1, 9, (ROWS, 1)))


@pytest.fixture
def small_batches(monkeypatch, small_pieces):
    monkeypatch.setattr(parquet, "_BATCH", 200)
    monkeypatch.setattr(window, "_KEPT_BEHIND", 100)
    monkeypatch.setattr(parquet_writer, "_LARGEST_GROUP", 250)
    monkeypatch.setattr(parquet_writer, "_LARGEST_CHUNK", 100)


@pytest.mark.parametrize("flags", SCHEMES)
@pytest.mark.parametrize("source", ["emb.parquet", "emb.npy", "quantized.safetensors"])
def test_each_scheme_has_the_bits_of_quantize(small_batches, x, flags, source):
    write("emb.parquet", x)
    np.save("emb.npy", x)
    f8.save("quantized.safetensors", {"emb": (expected := f8.quantize(x, **SCHEMES[flags]))})
    run("quantize", source, "q.parquet", *flags.split())
    assert_same(f8.load("q.parquet")["emb"], expected)
    assert_codes(matrix(pq.read_table("q.parquet"), "emb"), expected.packed)

    run("requantize", "q.parquet", "r.parquet", "--format", "mxfp8")
    assert_same(f8.load("r.parquet")["emb"], expected.requantize("mxfp8"))
    assert pq.read_schema("r.parquet").names == ["emb", "emb_scale"]
    run("dequantize", "q.parquet", "d.parquet")
    assert_codes(matrix(table := pq.read_table("d.parquet"), "emb"), expected.dequantize())
    assert (table.column_names, table.schema.metadata or {}) == (["emb"], {})


def test_pyarrow_alone_reads_the_values(x):
    write("x.parquet", x)
    run("quantize", "x.parquet", "q.parquet")
    table = pq.read_table("q.parquet")
    assert table.schema.types == [pa.list_(pa.uint8(), 45), pa.float32()]
    values = matrix(table, "emb").view(ml_dtypes.float8_e4m3fn) * matrix(table, "emb_scale")
    assert_codes(values, f8.quantize(x, "e4m3fn", axis=0).dequantize())
    record = {"format": "e4m3fn", "block": [1, 45], "dtype": "float32", "row_shape": [45]}
    expected = {"version": 1, "tensors": {"emb": record}}
    assert json.loads(table.schema.metadata[b"fp8ufuncs"]) == expected


def test_every_other_column_and_all_metadata_are_kept(small_batches, x):
    texts = [b"caf\xe9", "é\r\n\0\ufeff".encode(), None, b"", b"=1+1"] * 5
    columns = {
        "id": pa.array(np.arange(ROWS, dtype=np.uint64) + 2**63),
        "text": pa.array(texts[:ROWS], pa.binary()).view(pa.string()),
        "emb": pa.array(x.tolist(), pa.large_list(pa.float32())),
        "emb.list": pa.array([{"list": [row], "a.b": None} for row in range(ROWS)]),
        "label": pa.array(["b", "a", None] * 8)[:ROWS].dictionary_encode(),
        "when": pa.array(range(ROWS), pa.timestamp("ns", "Asia/Tokyo")),
        "price": pa.array([decimal.Decimal("1.10")] * ROWS),
        "ragged": pa.array([[1.5] * row for row in range(ROWS)]),
    }
    table = pa.table(columns).append_column("id", pa.array(range(ROWS)))
    fields = [each.with_metadata({"about": each.name}) for each in table.schema]
    table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields, {b"k\xff": b"\xfe"}))
    pq.write_table(table, "x.parquet", row_group_size=4, compression="zstd")
    assert not run("quantize", "x.parquet", "q.parquet", "--column", "emb")["total"]["notes"]
    run("dequantize", "q.parquet", "d.parquet", "--column", "emb")
    before = pq.ParquetFile("x.parquet").read()
    for name, ours in ("q.parquet", ["emb", "emb_scale"]), ("d.parquet", ["emb"]):
        after = (file := pq.ParquetFile(name)).read()
        assert file.metadata.row_group(1).column(0).statistics.min == 2**63 + 4
        assert after.column_names[2 : 2 + len(ours)] == ours
        assert after.schema.metadata[b"k\xff"] == b"\xfe"
        assert after.field("emb").metadata == {b"about": b"emb"}
        kept = after.drop_columns(ours).replace_schema_metadata(before.schema.metadata)
        assert kept.equals(before.drop_columns("emb"), check_metadata=True)
        assert (file.num_row_groups, file.metadata.row_group(0).column(0).compression) == (
            6,
            "ZSTD",
        )


@pytest.mark.parametrize("source", ["x.parquet", "x.npz"])
def test_long_values_are_spread_over_pages(monkeypatch, rng, source):
    monkeypatch.setattr(parquet_writer, "_SHORT_TEXTS", 1 << 20)
    x, images = np.ones((5000, 2), np.float32), [rng.bytes(999) + b"." for _ in range(5000)]
    write("x.parquet", x, row_group_size=None, image=images)
    np.savez("x.npz", emb=x, image=images)
    run("quantize", source, "q.parquet")
    assert pq.read_table("q.parquet")["image"].to_pylist() == images
    column = pq.read_metadata("q.parquet").row_group(0).column(2)
    first_page = column.data_page_offset - column.dictionary_page_offset
    assert first_page < column.total_compressed_size / 2


@pytest.mark.parametrize("year", [2020, 9999])
def test_the_times_of_spark_keep_their_values(x, year):
    times = [{"at": [datetime.datetime(year, 12, 31, 0, 0, 0, 7)]}] * ROWS
    table = pa.table({"emb": lists(x), "times": times})
    pq.write_table(table, "x.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    run("quantize", "x.parquet", "q.parquet")
    assert pq.read_table("q.parquet")["times"].cast(table["times"].type) == table["times"]


@pytest.mark.parametrize("flags", SCHEMES)
def test_rows_that_pyarrow_has_filtered_sorted_and_joined_keep_their_values(x, flags, rng):
    tables, values = [], []
    for name, part in ("a", x), ("b", 100 * x[:9]):
        write(f"{name}.parquet", part)
        run("quantize", f"{name}.parquet", f"q{name}.parquet", *flags.split())
        tables.append(pq.read_table(f"q{name}.parquet"))
        values.append(f8.load(f"q{name}.parquet")["emb"].dequantize())
    for rows in rng.permutation(ROWS + 9)[:20], np.arange(3, 11), np.arange(0):
        pq.write_table(pa.concat_tables(tables).take(rows), "edited.parquet")
        assert_codes(f8.load("edited.parquet")["emb"].dequantize(), np.vstack(values)[rows])


def test_compare_names_the_other_columns_once(x):
    write("x.parquet", x, id=range(ROWS))
    run("quantize", "x.parquet", "q.parquet")
    notes = run("compare", "x.parquet", "q.parquet")["total"]["notes"]
    assert notes == ["Columns and datasets left out: id."]


def test_columns_are_quantized_one_after_another(x):
    write("x.parquet", x, other=lists(2 * x), third=lists(3 * x))
    assert "pick a column with --column: emb, other, third" in refusal(
        "quantize", "x.parquet", "a.parquet"
    )
    run("quantize", "x.parquet", "a.parquet", "--column", "emb", "--format", "mxfp4")
    run("quantize", "a.parquet", "b.parquet", "--column", "other", "--scale", "block:1x8")
    found = f8.load("b.parquet")
    assert list(found) == ["emb", "other", "third"]
    assert_same(found["emb"], f8.quantize(x, "mxfp4"))
    assert_same(found["other"], f8.quantize(2 * x, "e4m3fn", block=8))
    run("dequantize", "a.parquet", "d.parquet", "--dtype", "float16")
    assert [each.dtype for each in f8.load("d.parquet").values()] == ["f2", "f4", "f4"]


def test_shards_become_one_file_or_a_folder(x):
    Path("in/more").mkdir(parents=True)
    for name, rows in ("a", range(10)), ("b", range(0)), ("more/a", range(10, ROWS)):
        write(f"in/{name}.parquet", x[rows], id=pa.array(rows, pa.int64()))
    run("quantize", "in", "q.parquet")
    run("quantize", "in", "q", "--kind", "parquet")
    for table in pq.read_table("q.parquet"), pq.read_table("q"):
        assert table["id"].to_pylist() == list(range(ROWS))
        assert_codes(matrix(table, "emb"), f8.quantize(x, "e4m3fn", axis=0).packed)
    assert "add --kind parquet" in run("quantize", "in", "tensors")["total"]["notes"][0]

    pq.write_table(pa.table({"emb": pa.array([], pa.list_(pa.float32()))}), "in/0.parquet")
    run("quantize", "in", "again.parquet")
    assert pq.read_table("again.parquet") == pq.read_table("q.parquet")
    run("quantize", "in/0.parquet", "empty.parquet")
    assert f8.load("empty.parquet")["emb"].shape == (0, 0)

    write("in/c.parquet", x, id=["a"] * ROWS)
    assert "c.parquet: differs from in/a.parquet in its column 'id'" in refusal(
        "quantize", "in", "r.parquet"
    )
    Path("in/c.parquet").unlink()
    Path("in/more").rename("in/year=2020")
    assert "another partition" in refusal("quantize", "in", "r.parquet")


@pytest.mark.parametrize("flags", ["", "--column emb --format nvfp4", "--scale block:1x8"])
def test_an_empty_shard_of_plain_lists_gets_the_types_of_the_others(x, flags):
    Path("in").mkdir()
    for name, rows in ("a", x[:0]), ("b", x):
        cells = pa.array(rows.tolist(), pa.list_(pa.float32()))
        pq.write_table(pa.table({"emb": cells}), f"in/{name}.parquet")
    run("quantize", "in", "q", "--kind", "parquet", "--update", *flags.split())
    assert pq.read_schema("q/a.parquet").equals(pq.read_schema("q/b.parquet"), check_metadata=True)
    assert len(pq.read_table("q")) == ROWS


def test_arrays_of_any_shape_become_columns(x):
    cube, texts = x[:, :24].reshape(ROWS, 2, 12), np.array(["é\0a", ""] * 12)[:ROWS]
    np.savez("x.npz", cube=cube, weight=x[:, 0], id=np.arange(ROWS), text=texts)
    run("quantize", "x.npz", "q.parquet")
    assert_same(f8.load("q.parquet")["cube"], f8.quantize(cube, "e4m3fn", axis=0))
    assert_same(f8.load("q.parquet")["weight"], f8.quantize(x[:, 0], "e4m3fn"))
    run("dequantize", "q.parquet", "d.parquet")
    table = pq.read_table("d.parquet")
    assert table["cube"].combine_chunks().to_numpy_ndarray().shape == cube.shape
    assert (table["text"].to_pylist(), table["id"].to_pylist()) == ([*texts], [*range(ROWS)])


@pytest.mark.parametrize("name", ["e4m3fnuz", "e2m1fn"])
def test_codes_with_no_scales(x, name):
    write("x.parquet", x)
    run("quantize", "x.parquet", "q.parquet", "--scale", "none", "--format", name)
    assert_codes(f8.load("q.parquet")["emb"], f8.convert(x, name, overflow="saturate_finite"))


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"a": (3, 2), "b": (4, 2)}, "", "one number of rows, but 'a' has 3, 'b' has 4"),
        ({"a": ()}, "", "cannot hold 'a'"),
        ({"a": (3, 0)}, "", "cannot hold 'a'"),
        ({"a": (3,)}, "--format mxfp4", "cannot hold 'a' as fp4_e2m1fn"),
        ({"a": (3, 2), "a_scale": (3, 2)}, "", "need the name 'a_scale', which is taken"),
    ],
)
def test_what_parquet_cannot_hold(arrays, flags, message):
    np.savez("x.npz", **{name: np.ones(shape) for name, shape in arrays.items()})
    assert message in refusal("quantize", "x.npz", "q.parquet", *flags.split())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"emb": [[1.0, 2], [3, 4], None]}, "column 'emb': row 2 is null"),
        ({"emb": [None, [1.0, 2], [3, 4]]}, "column 'emb': row 0 is null"),
        ({"emb": [[], [1.0, 2], [3, 4]]}, "row 1 has 2 values, and row 0 has 0"),
        ({"emb": [[1.0, 2], [3, 4], [5, 6, 7, 8, 9]]}, "row 2 has 5 values, and row 0 has 2"),
        ({"emb": [[1.0, 2], [3, None]]}, "row 1 has a null value"),
        ({"emb": [[[1.0, 2]]], "id": [1]}, "only emb (list<element: list<element: double>>), id"),
        ({"emb": [[1.0, 2]], "emb_scale": ["mine"]}, "need the name 'emb_scale', which is taken"),
    ],
)
def test_a_fault_leaves_the_destination_as_it_was(columns, message):
    pq.write_table(pa.table(columns), "x.parquet", row_group_size=3)
    Path("q.parquet").write_text("old")
    assert message in refusal("quantize", "x.parquet", "q.parquet", "--force")
    assert Path("q.parquet").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["q.parquet", "x.parquet"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop_columns("emb_scale"), "'emb_scale', are missing"),
        (lambda table: table.set_column(1, "emb_scale", [[1] * ROWS]), "quantized tensor 'emb'"),
        (lambda table: table.set_column(0, "emb", [[[1.0] * 45] * ROWS]), "does not fit it"),
        (lambda table: table.set_column(0, "emb", [[[1, 2]] * ROWS]), "does not fit the rows"),
        (lambda table: table.replace_schema_metadata({"fp8ufuncs": '{"version": 9}'}), "upgrade"),
        (lambda table: table.replace_schema_metadata(), "'emb' looks like codes, but the metadata"),
    ],
)
def test_a_table_that_no_longer_fits_its_metadata(x, change, message):
    write("x.parquet", x)
    run("quantize", "x.parquet", "q.parquet")
    pq.write_table(change(pq.read_table("q.parquet")), "edited.parquet")
    with pytest.raises(f8.FileFormatError, match=message):
        f8.load("edited.parquet")


def test_a_column_is_streamed_with_no_temporary_copy(monkeypatch, small_batches, x):
    monkeypatch.setattr(parquet.tempfile, "TemporaryFile", None)
    f8.runtime.set_num_threads(1)
    write("x.parquet", x)
    run("quantize", "x.parquet", "q.parquet", "--format", "nvfp4")
    assert_same(f8.load("q.parquet")["emb"], f8.quantize(x, "nvfp4"))


def test_a_column_that_is_read_backwards(small_batches, x):
    write("x.parquet", x)
    with parquet.read(Path("x.parquet")).tensors["emb"].opened() as flat:
        for row in reversed(range(ROWS)):
            assert_codes(flat.read(slice(45 * row, 45 * row + 45)), x[row])
