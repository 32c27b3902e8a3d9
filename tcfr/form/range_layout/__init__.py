"""Lower a `RangeForm` to the arrays that XLA's programs take."""
