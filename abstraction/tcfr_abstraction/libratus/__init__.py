"""Libratus: a blueprint of whole hands, and an agent that solves subgames as it plays."""
