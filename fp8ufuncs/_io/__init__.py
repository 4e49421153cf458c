"""Reads and writes one file or store of tensors, a piece at a time."""
