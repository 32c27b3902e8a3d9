"""Gambit's game files: `.efg` and `.nfg`."""
