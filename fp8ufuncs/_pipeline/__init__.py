"""Whole jobs on files, as plain functions. `plans` has those that write, `measuring` the rest."""
