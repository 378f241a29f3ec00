"""A Partitioning as Documents."""
