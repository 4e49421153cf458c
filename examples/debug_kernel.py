"""Finds the mistakes in two GPU kernels: a conversion to fp8, and a block-scaled matrix product.

No GPU is needed. The first two functions stand in for the kernels, and each has mistakes on
purpose. Replace them with calls to your own. docs/guides/check-a-gpu-kernel.md explains each step.
"""

import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import fp8ufuncs as f8

E4M3 = f8.fp8_e4m3fn


def conversion_kernel(inputs: Path, dump: Path) -> None:
    """Ported from CUDA to an MI300. It should write e4m3fn, with the first value lowest."""
    x = np.fromfile(inputs, "<f4")
    with np.errstate(all="ignore"):
        a, b, c, d = x.astype(ml_dtypes.bfloat16).reshape(-1, 4).T
    pack = f8.gfx942.cvt_pk_fp8_f32_sat
    pack(d, c, pack(b, a, 0, 0), 1).astype("<u4").tofile(dump)


def product_kernel(x: f8.QuantizedArray, w: f8.QuantizedArray) -> np.ndarray:
    """For an H100. It should give `x @ w.T`, and empty the matrix unit every 128 products."""
    return on_an_h100(x, with_bfloat16_scales(w))


def on_an_h100(x: f8.QuantizedArray, w: f8.QuantizedArray, promote_every: int = 128) -> np.ndarray:
    return f8.mma.matmul(x, w.T, unit="sm90", promote_every=promote_every)


def with_bfloat16_scales(q: f8.QuantizedArray) -> f8.QuantizedArray:
    return f8.QuantizedArray(q.codes, q.scales.astype(ml_dtypes.bfloat16), q.block)


def check_the_conversion(folder: Path) -> None:
    x = f8.edge_cases(E4M3)
    x.astype("<f4").tofile(folder / "inputs.bin")
    conversion_kernel(folder / "inputs.bin", folder / "dump.bin")
    words = np.fromfile(folder / "dump.bin", "<u4")

    expected = f8.convert(x, E4M3, overflow="saturate")
    wrong = np.count_nonzero(f8.ulp_distance(f8.unpack(words, E4M3), expected))
    print(f"The conversion got {wrong:,} of {x.size:,} edge cases wrong.")
    print(f8.diagnose(x, words))


def check_the_product() -> None:
    rng = np.random.default_rng(0)
    x = f8.quantize(rng.standard_normal((64, 1024), np.float32), E4M3, block=(1, 128))
    w = f8.quantize(rng.standard_normal((256, 1024), np.float32), E4M3, block=(128, 128))
    result = product_kernel(x, w)

    exact = x.dequantize(np.float64) @ w.dequantize(np.float64).T
    error = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    print(f"The product is {error:.2%} from the exact one, which a tolerance of 1% would pass.")
    guesses = {
        "it does what it should": on_an_h100(x, w),
        "it promotes every 64 products": on_an_h100(x, w, 64),
        "the scales of x are bfloat16": on_an_h100(with_bfloat16_scales(x), w),
        "the scales of w are bfloat16": on_an_h100(x, with_bfloat16_scales(w)),
    }
    for guess, expected in guesses.items():
        wrong = np.count_nonzero(f8.ulp_distance(result, expected))
        print(f"If {guess}, {wrong:,} of {result.size:,} results differ.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check_the_conversion(Path(name))
    print()
    check_the_product()
