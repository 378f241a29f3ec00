"""Nearest neighbours: the exact search, and the estimators built on it."""
