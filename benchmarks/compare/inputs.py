"""What the cases share."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import torch

import fp8ufuncs as f8

SMALL, LARGE = 2**16, 2**24
PEERS = ("ml_dtypes", "torch", "JAX", "NumKong")
UINT8 = "NumPy uint8"
# e4m3fn is the one format that every peer has.
FP8, ML_FP8, TORCH_FP8 = f8.fp8_e4m3fn, ml_dtypes.float8_e4m3fn, torch.float8_e4m3fn


def normal(size: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(size, np.float32)


def compiled(function, *arguments):
    jitted, arrays = jax.jit(function), [jnp.asarray(each) for each in arguments]
    return lambda: jitted(*arrays).block_until_ready()
