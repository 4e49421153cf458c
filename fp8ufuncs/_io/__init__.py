"""Reads and writes tensor files and model folders, a piece at a time."""
