"""The explorer's forms for hold'em: a new spot, a lock, and a hand to review."""
