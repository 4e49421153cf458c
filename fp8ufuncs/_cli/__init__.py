"""The fp8ufuncs command."""
