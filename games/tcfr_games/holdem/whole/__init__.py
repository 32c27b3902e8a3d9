"""Heads-up poker from the first card, in range form."""
