"""Cards, ranges, hand strengths and suit symmetries."""
