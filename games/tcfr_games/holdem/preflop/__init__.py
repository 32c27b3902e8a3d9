"""Push or fold, and the exact equities of an all-in before the flop."""
