"""The values of K that a study tries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from voisin.errors import VoisinError
from voisin.learner import Search
from voisin.locale import msg
from voisin.notices import Notice

_CLASSIC_K = 25


def complete_grid(given: Mapping[str, list[Any]], rows: int) -> Search:
    if "n_neighbors" in given:
        largest = max((k for k in given["n_neighbors"] if isinstance(k, int)), default=0)
        if largest > rows:
            raise VoisinError(
                msg(
                    "K is {k}, but the smallest training fold has {rows} rows. "
                    "Use K up to {rows}, or more folds.",
                    k=largest,
                    rows=rows,
                )
            )
        return Search(dict(given))
    values = {"n_neighbors": list(range(1, min(rows, _CLASSIC_K) + 1)), **given}
    if rows >= _CLASSIC_K:
        return Search(values)
    cut = msg("K stops at {rows}, the size of the smallest training fold.", rows=rows)
    return Search(values, (Notice("grid-cut", cut),))
