"""A Study as a Document: the summary for a screen, and the full report."""
