from voisin.learners.neighbors.index import RowDistance

__all__ = ["RowDistance"]
