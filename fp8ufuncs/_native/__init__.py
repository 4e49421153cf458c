"""The link from NumPy to the C kernels."""
