"""A postflop spot, compiled for the exact solver."""
