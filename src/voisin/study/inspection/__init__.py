"""Which columns a model relies on, and how. It only asks for predictions, so it serves every family."""
