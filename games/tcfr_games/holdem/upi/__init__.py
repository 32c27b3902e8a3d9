"""PioSOLVER's Universal Poker Interface."""
