"""voisin similar: the rows most like a row, the matches of another table's rows, and unusual rows."""
