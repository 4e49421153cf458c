"""Checking the results of other programs, such as GPU kernels."""
