"""Assertions for testing your own code, such as a GPU kernel, against expected values."""

from ._checking.distance import assert_close

__all__ = ["assert_close"]
