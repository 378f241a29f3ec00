"""What the cells of a column hold: numbers, dates or levels."""
