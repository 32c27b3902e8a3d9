"""A C++ copy of the iteration and the best response, for games with private hands on a CPU.

`solver.py` drives it, `description.py` hands it a game, and `library.py` builds and calls it. In
C++, start at `traversal.h`. The JAX program in `tcfr.cfr` is the definition that it must match.
"""
