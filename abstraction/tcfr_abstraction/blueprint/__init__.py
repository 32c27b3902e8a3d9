"""Solve an abstraction of a game, and lift the result back."""
