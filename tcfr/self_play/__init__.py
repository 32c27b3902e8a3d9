"""Learn the values of a board game by playing it."""
