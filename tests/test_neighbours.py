"""Sharing memory with other libraries, and living beside them."""

import gc
import importlib
import weakref

import numpy as np
import onnx
import onnx.reference
import pytest
import threadpoolctl
import zarr

import fp8ufuncs as f8
import fp8ufuncs.zarr
from reference import bits
from support import assert_codes, assert_values, each_fp8, each_narrow, run_python

E4M3 = f8.fp8_e4m3fn
IN_TORCH = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]
peers = pytest.mark.peers


@pytest.fixture
def spec(any_spec):
    return any_spec


@pytest.fixture
def torch():
    return importlib.import_module("torch")


def test_ml_dtypes_shares_memory(spec):
    if not spec.has_twin:
        with pytest.raises(TypeError, match="ml_dtypes has no"):
            f8.to_ml_dtypes(spec.all_codes)
        return
    ours = spec.all_codes.reshape(4, -1).T[::-2]
    theirs = f8.to_ml_dtypes(ours)
    again = f8.asarray(theirs)
    assert (theirs.dtype, again.dtype) == (spec.ml_dtype, spec.dtype)
    assert (
        bits(theirs).__array_interface__
        == bits(again).__array_interface__
        == bits(ours).__array_interface__
    )
    with pytest.raises(TypeError, match="expected an fp8 dtype"):
        f8.to_ml_dtypes(np.ones(1))


@each_narrow
def test_ml_dtypes_is_given_no_spare_bits(spec):
    """ml_dtypes would misread an unused high bit as a sign."""
    q = spec.all_bytes
    for theirs in (f8.to_ml_dtypes(q), q.astype(spec.ml_dtype), f8.convert(q, spec.ml_dtype)):
        assert theirs.dtype == spec.ml_dtype
        assert_values(theirs.astype(np.float32), spec.values)
    assert_codes(q, spec.all_bytes)


@each_narrow
def test_zarr_arrays_of_narrow_codes(tmp_path, spec):
    fp8ufuncs.zarr.register()
    shape = len(spec.codes) + 1
    zarr.create_array(tmp_path, shape=shape, chunks=1, dtype=spec.dtype)[:-1] = spec.all_codes
    opened = zarr.open_array(tmp_path)
    assert opened.dtype == spec.dtype
    assert opened.metadata.to_dict()["data_type"] == spec.ml_dtype.__name__
    assert bits(opened[:]).tolist() == [*spec.codes, 0]
    for fill_value in (np.nan, "NaN", np.inf, "-Infinity"):
        with pytest.raises(ValueError, match="cannot be a fill value"):
            zarr.create_array({}, shape=1, dtype=spec.dtype, fill_value=fill_value)


@peers
def test_torch_shares_memory_and_keeps_it_alive(torch, spec):
    owner = spec.all_codes.base
    ours, alive = owner.view(spec.dtype).reshape(4, -1).T[::2], weakref.ref(owner)
    if spec.suffix not in IN_TORCH:
        with pytest.raises(TypeError, match=f"torch has no {spec.suffix}"):
            f8.to_torch(ours)
        return
    tensor = f8.to_torch(ours)
    assert tensor.dtype == getattr(torch, f"float8_{spec.suffix}")
    assert_values(tensor.double().numpy(), ours)
    again = f8.asarray(tensor)
    assert (again.dtype, bits(again).__array_interface__) == (
        spec.dtype,
        bits(ours).__array_interface__,
    )
    del owner, ours, tensor
    gc.collect()
    assert alive() is not None
    del again
    gc.collect()
    assert alive() is None


@peers
@pytest.mark.parametrize("wide", ["bfloat16", "float16", "float32"])
def test_torch_tensors_as_input(torch, rng, wide):
    x = rng.standard_normal((5, 70)).astype(wide)
    parameter = torch.nn.Parameter(f8.to_torch(x))
    assert np.shares_memory(f8.asarray(parameter), x)
    assert_codes(f8.quantize(parameter.T, E4M3, axis=0).codes, f8.quantize(x.T, E4M3, axis=0).codes)
    assert_codes(f8.convert(parameter, E4M3), x.astype(E4M3))
    assert f8.convert(parameter[0, 0], E4M3) == E4M3(x[0, 0])


@peers
def test_what_cannot_be_shared(torch):
    with pytest.raises(TypeError, match=r"is on meta: use \.cpu"):
        f8.quantize(torch.empty(2, device="meta"), E4M3)
    with pytest.raises(TypeError, match="to_dense"):
        f8.asarray(torch.ones(2).to_sparse())
    with pytest.raises(TypeError, match="Float4"):
        f8.asarray(torch.empty(2, dtype=torch.float4_e2m1fn_x2))
    with pytest.raises(ValueError, match="negative strides"):
        f8.to_torch(np.ones(2, E4M3)[::-1])


@peers
@each_fp8
def test_the_jax_recipe(spec):
    import jax.numpy as jnp

    theirs = jnp.asarray(f8.to_ml_dtypes(spec.all_codes))
    ours = f8.asarray(theirs)
    assert (ours.dtype, ours.ctypes.data) == (spec.dtype, theirs.unsafe_buffer_pointer())
    assert_codes(ours, spec.all_codes)


@pytest.mark.parametrize("suffix", IN_TORCH[:4])
def test_the_onnx_recipe(rng, suffix):
    qa = f8.quantize(rng.standard_normal((3, 8)), f"fp8_{suffix}", axis=0)
    codes = onnx.numpy_helper.from_array(f8.to_ml_dtypes(qa.codes), "codes")
    scales = onnx.numpy_helper.from_array(qa.scales.ravel(), "scales")
    assert f8.asarray(onnx.numpy_helper.to_array(codes)).dtype == qa.codes.dtype
    node = onnx.helper.make_node("DequantizeLinear", ["codes", "scales"], ["x"], axis=0)
    output = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, qa.shape)
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "g", [], [output], [codes, scales])
    )
    assert_values(onnx.reference.ReferenceEvaluator(model).run(None, {})[0], qa.dequantize())


@pytest.mark.unsampled
@pytest.mark.skipif(not hasattr(np.dtypes, "register_dlpack_dtype"), reason="needs NumPy 2.5")
@each_fp8
def test_dlpack_exports_ours_and_still_imports_ml_dtypes(spec):
    if not spec.has_twin:
        pytest.skip("ml_dtypes imports what we export")
    for array in (spec.all_codes, spec.all_codes.view(spec.ml_dtype)):
        imported = np.from_dlpack(array)
        assert (imported.dtype, np.shares_memory(imported, array)) == (spec.ml_dtype, True)


def test_threadpoolctl_sets_our_limit():
    f8.runtime.set_num_threads(5)
    [ours] = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "fp8ufuncs"]
    assert (ours["num_threads"], ours["version"]) == (5, f8.__version__)
    with threadpoolctl.threadpool_limits(1):
        assert f8.runtime.num_threads() == 1
        with threadpoolctl.threadpool_limits(999, "fp8ufuncs"):
            assert f8.runtime.num_threads() == 256
    assert f8.runtime.num_threads() == 5


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["fp8ufuncs, threadpoolctl", "threadpoolctl, fp8ufuncs"])
def test_threadpoolctl_in_either_order(imports):
    code = (
        f"import {imports}; print([each['user_api'] for each in threadpoolctl.threadpool_info()])"
    )
    assert run_python(code).stdout.count("fp8ufuncs") == 1


def test_no_neighbour_is_imported_until_it_is_used():
    neighbours = {
        "torch",
        "jax",
        "dask",
        "distributed",
        "zarr",
        "h5py",
        "pyarrow",
        "matplotlib",
        "threadpoolctl",
    }
    code = f"import sys, fp8ufuncs._cli.main; print({neighbours} & sys.modules.keys())"
    assert run_python(code).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("missing", "use", "extra"),
    [
        ("torch", "fp8ufuncs.to_torch([1])", "torch"),
        ("dask", "import fp8ufuncs.dask", "dask"),
        ("zarr", "import fp8ufuncs.dask, fp8ufuncs.zarr", "zarr"),
        ("zarr", "main(['quantize', 'x.npy', 'q.zarr'])", "zarr"),
        ("h5py", "main(['inspect', 'x.h5'])", "hdf5"),
        ("pyarrow", "main(['inspect', 'x.parquet'])", "parquet"),
        ("huggingface_hub", "main(['inspect', 'hf://org/name'])", "hub"),
        ("distributed", "main(['quantize', 'x.npy', 'q.npy', '--scheduler', 'local'])", "dask"),
    ],
)
def test_a_missing_neighbour_gives_the_install_command(tmp_path, missing, use, extra):
    np.save(tmp_path / "x.npy", [1.0])
    for name in ("x.h5", "x.parquet"):
        (tmp_path / name).write_text("data")
    code = f"import sys; sys.modules[{missing!r}] = None; import fp8ufuncs\n"
    code += f"from fp8ufuncs._cli.main import main\n{use}"
    error = run_python(code, cwd=tmp_path).stderr
    assert error.endswith(f"pip install 'fp8ufuncs[{extra}]'\n")
    assert ("Traceback" in error) == ("main" not in use)


PROBE = """
import ml_dtypes, numpy as np
kinds = [*map(np.dtype, "?bBiqefdF"), *map(np.dtype, ["bfloat16", "float8_e4m3fn", "float8_e5m2"])]
def show(function, *arguments):
    try:
        print(repr(function(*arguments)))
    except TypeError as error:
        print(type(error))
for a in (np.arange(1, 9).astype(each) for each in kinds):
    for function in (np.sum, np.sort, np.exp, np.max, np.mean):
        show(function, a)
    for b in (2, 0.5, *(np.ones(8, each) for each in kinds)):
        for function in (np.result_type, np.add, np.less, np.maximum, np.dot):
            show(function, a, b)
"""
PROBES = {
    "ml_dtypes": "",
    "torch": "print(torch.arange(9).to(torch.float8_e4m3fn), torch.ones(2).numpy() / 3)",
    "jax": "print(jax.numpy.arange(9).astype('float8_e4m3fn') * 1.5, jax.numpy.ones(2).sum())",
    "scipy.special": "print(repr(scipy.special.expit(np.ones(2, 'bfloat16'))))",
    "pandas": "print(pandas.DataFrame({'a': np.ones(2, 'e'), 'b': [1, 2]}).describe())",
}


@peers
@pytest.mark.parametrize(
    "library",
    [
        each if each in ("ml_dtypes", "torch") else pytest.param(each, marks=pytest.mark.exhaustive)
        for each in PROBES
    ],
)
def test_importing_us_changes_nothing_for(library):
    orders = [library, f"fp8ufuncs, {library}", f"{library}, fp8ufuncs"]
    results = [
        run_python(f"import {each}\n{PROBE}\n{PROBES[library]}", check=True) for each in orders
    ]
    assert results[0].stdout == results[1].stdout == results[2].stdout
    assert results[0].stderr == results[1].stderr == results[2].stderr
