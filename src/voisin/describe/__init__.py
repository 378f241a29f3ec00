"""A first look at a table: its columns one by one, two by two, and all together."""
