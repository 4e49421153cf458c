"""ggml's fp4 kernels, called in the shared libraries that come with llama.cpp."""

import ctypes
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

FLOAT32, TYPES = 0, {"mxfp4": 39, "nvfp4": 40}  # in `enum ggml_type`
# The result's type, and then those of the arguments.
SIGNATURES = {
    "ggml_version": (c_char_p,),
    "ggml_row_size": (c_size_t, c_int, c_int64),
    "ggml_quantize_chunk": (c_size_t, c_int, c_void_p, c_void_p, *[c_int64] * 3, c_void_p),
    "ggml_new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "ggml_get_data": (c_void_p, c_void_p),
    "ggml_mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "ggml_new_graph": (c_void_p, c_void_p),
    "ggml_build_forward_expand": (None, c_void_p, c_void_p),
    "ggml_graph_compute_with_ctx": (c_int, c_void_p, c_void_p, c_int),
    **{f"dequantize_row_{name}": (None, c_void_p, c_void_p, c_int64) for name in TYPES},
}


class Arena(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class Ggml:
    def __init__(self, prefix: Path) -> None:
        self._library = ctypes.CDLL(str(prefix / "lib" / "libggml-cpu.so"))
        for name, (result, *arguments) in (SIGNATURES | {"ggml_init": (c_void_p, Arena)}).items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments
        self.version = self._library.ggml_version().decode()

    def quantize(self, x: np.ndarray, name: str) -> np.ndarray:
        rows, columns = x.shape
        blocks = np.empty((rows, self._library.ggml_row_size(TYPES[name], columns)), np.uint8)
        self._library.ggml_quantize_chunk(
            TYPES[name], x.ctypes.data, blocks.ctypes.data, 0, rows, columns, None
        )
        return blocks

    def dequantize(self, blocks: np.ndarray, name: str, columns: int) -> np.ndarray:
        values = np.empty((len(blocks), columns), np.float32)
        decode = getattr(self._library, f"dequantize_row_{name}")
        decode(blocks.ctypes.data, values.ctypes.data, values.size)
        return values

    def product(
        self, blocks: np.ndarray, name: str, vector: np.ndarray
    ) -> Callable[[], np.ndarray]:
        """ggml rounds the vector to 8 bits, and then multiplies integers."""
        library = self._library
        context = library.ggml_init(Arena(1 << 28, None, False))

        def tensor(kind: int, rows: np.ndarray) -> int:
            made = library.ggml_new_tensor_2d(context, kind, len(vector), len(rows))
            ctypes.memmove(library.ggml_get_data(made), rows.ctypes.data, rows.nbytes)
            return made

        operands = tensor(TYPES[name], blocks), tensor(FLOAT32, vector[None])
        result, graph = library.ggml_mul_mat(context, *operands), library.ggml_new_graph(context)
        library.ggml_build_forward_expand(graph, result)
        sums = (ctypes.c_float * len(blocks)).from_address(library.ggml_get_data(result))

        def multiply() -> np.ndarray:
            library.ggml_graph_compute_with_ctx(context, graph, 1)
            return np.frombuffer(sums, np.float32)

        return multiply
