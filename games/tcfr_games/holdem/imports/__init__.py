"""Spots from the files of other solvers."""
