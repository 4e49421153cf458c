"""Every public operation as a named call, for checks that must hold for all of them.

Run as a script, it prints what stored/digests.json holds.
"""

import dataclasses
import hashlib
import json
import re
import sys
import zlib
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import fp8ufuncs as f8
from fp8ufuncs._gpu import families
from fp8ufuncs._ufuncs.operations import OPERATIONS
from support import VERSION_1_FORMATS, quietly, recorded_flags

FORMATS = [name for name in f8.__all__ if name.startswith("fp8_")]
SCHEMES = {
    "fp4_e2m1fn": ["mxfp4", "nvfp4"],
    "fp6_e2m3fn": ["mxfp6_e2m3"],
    "fp6_e3m2fn": ["mxfp6_e3m2"],
}
FORMATS += SCHEMES
DIGESTS = json.loads((Path(__file__).parent / "stored" / "digests.json").read_text())
# A later format or instruction has groups of its own, so that it changes no older digest.
FIRST_FORMATS = [f"fp8_{suffix}" for suffix in VERSION_1_FORMATS]
FIRST_NAMES = re.compile(r"cvt_(pk_|sr_|f32_|f16x2_)*(fp8|bf8|e4m3x2|e5m2x2)(_f32)?(_sat)?")
FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ROUNDINGS = ["nearest_even", "nearest_away", "toward_zero", "toward_positive", "toward_negative"]
OVERFLOWS = ["nonfinite", "saturate", "saturate_finite"]
EXTREMES = ["fmaximum", "fminimum", "fmaxnum", "fminnum", "fmaxnum_ieee", "fminnum_ieee"]
STATISTICS = ["sum", "mean", "var", "std", "argmax", "argmin", "absmax"]
SEARCHED_BY_ROWS = ["fp8_e4m3fn", "fp8_e5m2fnuz"]
COLUMNS = 67
SUBNORMAL = np.uint64(5).view(np.float64).item()
ACCUMULATIONS = "float32 accumulations"  # their last bits depend on the order of additions


class Inputs:
    """Arrays made from integers alone, so no floating-point mode can change them."""

    def __init__(self, rows, place=lambda array: array):
        self.rows, self.place, self.made = rows, place, {}

    def __call__(self, dtype, seed=0, kind="any"):
        key = np.dtype(dtype), seed, kind
        if key not in self.made:
            self.made[key] = self.place(self._make(*key))
        return self.made[key]

    def matrix(self, *arguments, **keywords):
        return self(*arguments, **keywords).reshape(self.rows, COLUMNS)

    def whole_blocks(self, *arguments, **keywords):
        """The last items, in rows that blocks of 32 divide."""
        items = self(*arguments, **keywords)
        columns = min(160, len(items) // 32 * 32)
        return items[len(items) % columns :].reshape(-1, columns)

    def _make(self, dtype, seed, kind):
        noise = np.random.PCG64(seed).random_raw(self.rows * COLUMNS)
        bits = noise.astype(f"u{dtype.itemsize}")
        if dtype.name in FLOATS:
            info = ml_dtypes.finfo(dtype)
            field = (1 << info.nexp) - 1
            near_one = field // 2 - 12 + (noise >> 40) % 24
            exponents = {"any": near_one, "tame": near_one, "tiny": (noise >> 40) % 3}[kind]
            if kind == "any":
                exponents[0::8], exponents[1::8], exponents[2::64] = 0, noise[1::8] % field, field
            bits &= ~bits.dtype.type(field << info.nmant)
            bits |= exponents.astype(bits.dtype) << info.nmant
        elif kind == "tame":
            bits &= 0xEF  # no format has Inf or NaN there, but for -0
            bits[bits == 0x80] = 0
        return bits.view(dtype)


def casts(fp8, make):
    for other in (*FLOATS, *INTEGERS, *FIRST_FORMATS):
        yield f"from {other}", partial(make(other).astype, fp8)
        yield f"to {other}", partial(make(fp8).astype, other)
    yield "to text", partial(make(fp8)[:300].astype, str)
    yield "scalars", lambda: [np.dtype(fp8).type(x) for x in make("float64")[:60].tolist()]


def conversions(dtype, make):
    for other in (*FLOATS, "int64", "uint8", "fp8_e5m2"):
        for index, rounding in enumerate([*ROUNDINGS, "stochastic"]):
            options = {"rounding": rounding, "overflow": OVERFLOWS[index % 3]}
            options |= {"rng": 7} if rounding == "stochastic" else {}
            yield f"{rounding} from {other}", partial(f8.convert, make(other), dtype, **options)
        yield f"to {other}", partial(f8.convert, make(dtype), other, rounding="toward_positive")


def ufuncs(fp8, make):
    for ufunc in OPERATIONS:
        operands = [make(fp8, seed) for seed in range(ufunc.nin)]
        if ufunc is np.ldexp:
            operands[1] = make("int8")
        yield ufunc.__name__, partial(ufunc, *operands)
        if ufunc.nin == 2 and ufunc is not np.ldexp:
            yield f"{ufunc.__name__} with a number", partial(ufunc, operands[0], 0.3)
            yield f"{ufunc.__name__} with a subnormal", partial(ufunc, operands[0], SUBNORMAL)


def extremes(dtype, make):
    for ufunc in (getattr(f8, name) for name in EXTREMES):
        yield ufunc.__name__, partial(ufunc, make(dtype), make(dtype, 1))
        for kind in ("any", "tame"):
            yield f"{ufunc.__name__} of {kind}", partial(ufunc.reduce, make(dtype, kind=kind))
    yield "absmax", partial(f8.absmax, make(dtype), nan_policy="omit")


def statistics(fp8, make):
    tame = make.matrix(fp8, kind="tame")
    for axis in (None, 0, 1):
        for name in STATISTICS:
            yield f"{name} {axis}", partial(getattr(f8, name), tame, axis)
        yield f"sum with NaN {axis}", partial(f8.sum, make.matrix(fp8), axis, nan_policy="omit")
        for function in (np.max, np.min, np.argmax, np.argmin, np.sort, np.argsort):
            yield f"np.{function.__name__} {axis}", partial(function, make.matrix(fp8), axis)
    yield "code_counts", partial(f8.code_counts, make(fp8))
    yield "histogram", partial(f8.histogram, make(fp8), 8, (-4, 4))


def round_trip(x, fp8, **options):
    qa = f8.quantize(x, fp8, **options)
    report = dataclasses.replace(f8.error_report(x, qa), snr_db=0, rms_error=0)
    others = [qa.requantize(each) for each in ("fp8_e4m3b11fnuz", "fp8_e5m2")]
    parts = [part for each in (qa, *others) for part in (each.codes, each.scales)]
    return [*parts, *map(qa.dequantize, FLOATS), qa[::2, 1], np.array(repr(report))]


def quantizing(fp8, make):
    choices = {
        "tensor": {},
        "rows": {"axis": 0, "rounding": "stochastic", "rng": 7},
        "columns": {"axis": 1, "scale_dtype": "bfloat16"},
        "tiles": {"block": (16, 64)},
        "MX": {"block": (32,), "scale_dtype": "fp8_e8m0fnu"},
    }
    for wide in FLOATS:
        for kind in ("tame", "tiny"):
            for name, options in choices.items():
                x = make.matrix(wide, kind=kind)
                yield f"{kind} {wide} by {name}", partial(round_trip, x, fp8, **options)


def in_gpu_order(x, fp8, **options):
    qa = f8.quantize(x, fp8, block=(2, 64), **options)
    return [qa.codes, qa.scales]


def multiplying(fp8, make):
    choices = [
        {"arithmetic": "multiply"},
        {"arithmetic": "multiply_inverted", "rounding": "toward_zero"},
        {"arithmetic": "reciprocal_twice", "min_absmax": 1e-4},
    ]
    for wide, kind, options in zip(
        FLOATS * 2, ["tame"] * 4 + ["tiny"] * 4, choices * 3, strict=False
    ):
        x = make.matrix(wide, kind=kind)
        yield f"{kind} {wide}", partial(in_gpu_order, x, fp8, **options)


def packed_round_trip(x, scheme, **options):
    qa = f8.quantize(x, scheme, **options)
    tensor_scale = np.array(qa.tensor_scale or 1, np.float32)
    return [qa.packed, qa.scales, tensor_scale, *map(qa.dequantize, FLOATS), qa[::2, 1]]


def in_blocks(make):
    """Whole blocks and usual scales have kernels of their own."""
    for shape in (make.whole_blocks, make.matrix):
        for wide in FLOATS:
            for kind in ("tame", "tiny", "any")[: 2 + (wide == "float16")]:
                yield f"{kind} {wide} in {shape.__name__}", shape(wide, kind=kind)


def named(scheme, make):
    for name, x in in_blocks(make):
        yield name, partial(packed_round_trip, x, scheme)
    x = make.whole_blocks("float32", kind="tame")
    yield "stochastic", partial(packed_round_trip, x, scheme, rounding="stochastic", rng=7)
    yield "requantized", partial(round_trip, x, scheme)
    for rounding in ("even", "ceil") if scheme.startswith("mx") else ():
        yield (
            f"scales by {rounding}",
            partial(packed_round_trip, x, scheme, scale_rounding=rounding),
        )


def searched(x, dtype, **options):
    qa = f8.quantize(x, dtype, search=True, **options)
    return [qa.codes, qa.scales]


def searching(dtype, make):
    options = {"axis": 0} if dtype in FORMATS else {}
    for name, x in in_blocks(make):
        yield name, partial(searched, x, dtype, **options)
    x = make.whole_blocks("float32", kind="tame")
    yield "toward zero", partial(searched, x, dtype, rounding="toward_zero", **options)
    if dtype in FORMATS:
        yield "tensor", partial(searched, x, dtype, scale_dtype="bfloat16")


def packing(narrow, make):
    for shape in (make, make.matrix, make.whole_blocks):
        name = getattr(shape, "__name__", "vector")
        yield f"pack {name}", partial(f8.pack, shape(narrow))
        for words in ("uint8", "uint32"):
            yield f"unpack {words} {name}", partial(f8.unpack, shape(words), narrow)


def each_instruction(family, make):
    word, x, y = make("uint32"), make("float32"), make("float32", 1)
    seed, scale, rows = make("uint32", 1), make("float32", 2), len(x) // 16

    def rows_of(items, length):
        return items[-rows * length :].reshape(rows, length)

    operands_by_kernel = {
        "unpack_byte": (word, 1),
        "unpack_pair": (word, 1),
        "unpack_halves": (make("uint16"),),
        "pack_half": (x, y),
        "pack_pair": (x, y, word, make("uint8") % 2),
        "pack_stochastic": (x, seed, word, 3),
        "unpack_nibbles": (make("uint8"),),
        "unpack_six_bits": (make("uint16"),),
        "unpack_exponents": (make("uint16"),),
        "pack_nibbles": (x, y),
        "unpack_scaled_byte": (word, scale, 2),
        "unpack_scaled_pair": (word, scale, 1),
        "unpack_scaled_nibbles": (word, scale, 3),
        "unpack_scaled_rows": (rows_of(word, 6), scale[:rows]),
        "pack_scaled_pair": (x, y, scale, word, make("uint8") % 2),
        "pack_scaled_nibbles": (x, y, scale, word, 1),
        "pack_scaled_stochastic": (x, seed, scale, word, 0),
        "pack_stochastic_nibbles": (x, y, seed, scale, word, make("uint8") % 4),
        "pack_scaled_rows": (rows_of(x, 16), rows_of(y, 16), scale[:rows]),
    }
    for name, (instruction, _) in getattr(families, family.upper()).items():
        ufunc = getattr(getattr(f8, family), name)
        yield name, partial(ufunc, *operands_by_kernel[instruction.kernel])


def instructions(family, make):
    yield from (each for each in each_instruction(family, make) if FIRST_NAMES.fullmatch(each[0]))
    yield "pack", partial(f8.pack, make("fp8_e4m3fnuz"))
    yield "unpack", partial(f8.unpack, make("uint32"), "fp8_e4m3fnuz")


def matrix_unit(name, make):
    for kind in ("tame", "any"):
        a, b = (make.matrix(dtype, kind=kind) for dtype in f8.mma.units()[name].formats)
        c, scales = make.matrix("float32", kind=kind), make.matrix("float32", 1, kind)
        product = partial(f8.mma.matmul, a, b[-9:].T, c[:, -min(len(b), 9) :], unit=name)
        yield kind, product
        yield f"{kind} promoted", partial(product, promote_every=32, scale_a=scales[:, -3:])


def neighbours(name, make):
    for kind in ("tame", "any"):
        x = make.matrix("float32", kind=kind)
        qa = quietly(f8.quantize, x, name, axis=0 if name.startswith("fp8") else None)
        for metric, count in ("dot", 1), ("cosine", 9), ("l2", 3):
            queries = make.matrix("float32", 1, "tame")[-count:]
            yield f"{kind} {metric}", partial(f8.nearest, qa, queries, 3, metric=metric)


def accumulations(fp8, make):
    q, x = make.matrix(fp8, kind="tame"), make.matrix("float32", kind="tame")
    for axis in (None, 0, 1):
        yield f"sum {axis}", partial(q.sum, axis)
    yield "matrix @ vector", partial(np.matmul, q, x[-1])
    yield "vector @ matrix", partial(np.matmul, x.ravel()[-len(q) :], q)
    yield "matrix @ matrix", partial(np.matmul, q[-9:], q.T)
    yield "dot", partial(np.dot, q.ravel(), q.ravel())
    for block in ((1, COLUMNS), (2, 64), (1, 5)):
        yield (
            f"blocks of {block} @ vector",
            partial(f8.quantize(x, fp8, block=block).__matmul__, x[-1]),
        )
        yield (
            f"vector @ blocks of {block}",
            partial(f8.quantize(x, fp8, block=block).__rmatmul__, x.ravel()[-len(x) :]),
        )
    for scheme in SCHEMES.get(fp8, ()):
        for values in (x, make.whole_blocks("float32", kind="tame")):
            product = partial(f8.quantize(values, scheme).__matmul__, values[-1])
            yield f"{scheme} of {values.shape[1]} columns @ vector", product


def groups(make, formats=FORMATS):
    """Each group's name, and its calls by name."""
    signed = [each for each in formats if each != "fp8_e8m0fnu"]
    schemes = [scheme for each in formats for scheme in SCHEMES.get(each, ())]
    subjects = {
        casts: formats,
        conversions: [*formats, *FLOATS, "int32"],
        ufuncs: formats,
        extremes: [*formats, *FLOATS],
        statistics: formats,
        quantizing: signed,
        named: schemes,
        searching: [*schemes, *(each for each in formats if each in SEARCHED_BY_ROWS)],
        packing: [each for each in formats if each in SCHEMES],
        instructions: ["gfx940", "gfx12", "ptx", "gfx950"],
        matrix_unit: list(f8.mma.units()),
        neighbours: [each for each in (*formats, *schemes) if each in ("fp8_e4m3fn", "mxfp4")],
        multiplying: [each for each in formats if each == "fp8_e4m3fn"],
    }
    for group, names in subjects.items():
        for name in names:
            yield f"{group.__name__} {name}", dict(group(name, make))
    for family in subjects[instructions]:
        for name, call in each_instruction(family, make):
            if not FIRST_NAMES.fullmatch(name):
                yield f"{family}.{name}", {name: call}
    yield ACCUMULATIONS, {f"{n} {k}": call for n in signed for k, call in accumulations(n, make)}


def all_calls(make, formats=FORMATS):
    return {
        f"{group}: {n}": call for group, calls in groups(make, formats) for n, call in calls.items()
    }


def fingerprint(call):
    """Of the results' bits, and of the warnings."""
    with recorded_flags() as flags:
        results = call()
    checksum = 0
    for result in results if isinstance(results, list | tuple) else [results]:
        checksum = zlib.crc32(np.ascontiguousarray(result).view(np.uint8), checksum)
    return f"{checksum:08x} {' '.join(sorted(flags))}"


def digests(formats=FORMATS):
    found = {}
    for group, calls in groups(Inputs(70), formats):
        if group != ACCUMULATIONS:
            text = "".join(sorted(name + fingerprint(call) for name, call in calls.items()))
            found[group] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return found


def changed_groups(formats=FORMATS):
    """Those whose bits differ from the ones that every build must give."""
    found = digests(formats)
    return [group for group, digest in found.items() if digest != DIGESTS.get(group, digest)]


if __name__ == "__main__":
    json.dump(digests(), sys.stdout, indent=1)
    print()
