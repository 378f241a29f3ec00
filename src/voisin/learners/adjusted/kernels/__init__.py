"""The compiled loops of adjusted neighbours."""
