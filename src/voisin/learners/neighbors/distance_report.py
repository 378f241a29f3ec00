from voisin.learners.neighbors.explanation import column_terms

__all__ = ["column_terms"]
