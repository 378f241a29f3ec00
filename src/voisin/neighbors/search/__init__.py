"""The exact neighbour search. ``index`` is the way in; docs/search.md says why it is exact."""
