"""Splits, the tuner, and the choice between candidates."""
