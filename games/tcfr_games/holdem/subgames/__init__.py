"""A spot's subgames."""
