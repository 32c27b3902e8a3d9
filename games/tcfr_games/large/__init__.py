"""Liar's dice and Goofspiel, for when they are too large to enumerate."""
