"""What a game is, how it is enumerated and checked, and how it is found by name."""
