"""Codes with a scale for each block. Arrays and files go through the same steps, piece by piece."""
