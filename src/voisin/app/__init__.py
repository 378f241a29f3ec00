"""voisin in a browser. Its pages call the public functions, and show their Documents."""
