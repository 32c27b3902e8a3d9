"""A fused CUDA copy of the iteration and the best response, for games in range form.

`program.py` writes a tree as instructions, `layout.py` places games in a device's memory, and
`backend.py` drives them. In C++, start at `visit.h`. The JAX program in `tcfr.cfr` is the
definition that it must match.
"""
