"""The rules of betting, bet sizes, the betting tree and its lines."""
