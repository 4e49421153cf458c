"""The link to NumPy. Cython modules hold the mechanisms, and Python modules the rules."""
