"""A C++ copy of the iteration and the best response, for games with private hands on a CPU.

`backend.py` runs it, `description.py` hands it a game, `library.py` builds it and `calls.py` calls
it. In C++, start at `traversal.h`. The JAX program in `tcfr.cfr` is the definition to match.
"""
