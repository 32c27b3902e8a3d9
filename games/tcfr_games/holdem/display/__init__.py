"""Results by line and hand, as numbers, tables and pictures."""
