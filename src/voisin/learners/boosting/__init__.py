"""Gradient-boosted trees: a family of models, and the trend of the adjusted neighbours."""
