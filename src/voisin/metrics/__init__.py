"""How good predictions are. An undefined score is NaN in an array, and None on a result."""
