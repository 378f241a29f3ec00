"""Compiled loops. They check no bounds, so their callers must."""
