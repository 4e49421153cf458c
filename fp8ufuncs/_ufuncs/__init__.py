"""Arithmetic, reductions and `@`. Importing this registers the dtypes, and then their loops."""

import numpy as np

from .._base.formats import FORMATS
from .._dtypes.registration import SCALAR_TYPES
from . import products, ufuncs

# No ufunc may see an fp8 operand before this: NumPy would cache its fallback loop for good.
ufuncs.register()
products.register()

# Printing a finfo negates `min`, which warns in a format that has no sign. NumPy keeps the text, so
# printing it once here, quietly, spares users that warning.
with np.errstate(invalid="ignore"):
    for _unsigned in (SCALAR_TYPES[suffix] for suffix, fmt in FORMATS.items() if not fmt.signed):
        str(np.finfo(_unsigned))
