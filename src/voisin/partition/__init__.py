"""Groups of rows: how to measure them, compare them and find them."""
