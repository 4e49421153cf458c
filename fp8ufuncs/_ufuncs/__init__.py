"""Arithmetic, reductions and `@`. Importing this registers the dtypes, and then their loops."""

import numpy as np

from .._dtypes.registration import SCALAR_TYPES
from . import products, ufuncs

# No ufunc may see an fp8 operand before this: NumPy would cache its fallback loop for good.
ufuncs.register()
products.register()

# Printing a finfo negates `min`, which warns where there is no sign. NumPy keeps the text.
with np.errstate(invalid="ignore"):
    str(np.finfo(SCALAR_TYPES["e8m0fnu"]))
