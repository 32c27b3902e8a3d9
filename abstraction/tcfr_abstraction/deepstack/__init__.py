"""DeepStack: depth-limited solving, its value networks, and continual re-solving."""
