"""Assertions for the tests of kernels."""

from ._checking.distance import assert_close

__all__ = ["assert_close"]
