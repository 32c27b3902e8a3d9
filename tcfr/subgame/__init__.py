"""Subgame solving (Brown and Sandholm 2017): improve a blueprint one public state at a time."""

from tcfr.subgame.refining import public_states, refine

__all__ = ["public_states", "refine"]
