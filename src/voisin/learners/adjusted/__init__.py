"""Adjusted neighbours: a learned distance, kriging weights, a trend, and their mix."""
