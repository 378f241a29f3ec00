"""Turns a Table into a matrix. This is the only place where preparation is learned."""
