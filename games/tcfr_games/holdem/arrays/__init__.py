"""Spots that are given and solved as arrays, such as the examples of a value network."""
