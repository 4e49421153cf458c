"""Whole jobs on files, as plain functions.

Those that write are in `plans`. Each makes a `Step` for every tensor, and hands the steps to an
`Output`. Those that only read are in `measuring` and `survey`.
"""
