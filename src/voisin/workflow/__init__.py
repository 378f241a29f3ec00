"""The jobs that a user asks for, each from raw input to a result."""
