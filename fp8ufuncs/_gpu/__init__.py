"""GPU instructions as ufuncs."""
