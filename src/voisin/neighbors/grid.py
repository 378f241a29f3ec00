"""What a study tries for KNN."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from voisin.errors import VoisinError
from voisin.learner import Exploration, Search
from voisin.locale import msg
from voisin.notices import Notice

_CLASSIC_K = 25
_LARGEST_FIRST_K = 50
# Neighbouring values of a large K predict almost alike, so the steps grow.
_KS = sorted({*range(1, 16), *range(17, 26, 2), *(round(25 * 1.2**step) for step in range(21))})
_CLASSIC = {
    "weights": "uniform",
    "metric": "euclidean",
    "scale": "range",
    "column_weights": "equal",
    "trend": 0,
}
# The changes that help most often come first, since each builds on those before.
_STAGES: tuple[tuple[str, list[Any]], ...] = (
    ("weights", ["distance", "inverse_square"]),
    ("scale", ["standard"]),
    ("column_weights", ["learned"]),
    ("metric", ["manhattan"]),
    ("scale", ["learned", "rank"]),
    ("trend", [1, 3]),
    ("column_weights", ["learned", "strong"]),
    ("metric", ["euclidean", "manhattan"]),
)
_RESCALING = {"column_weights", "trend"}
_UNSCALED_METRICS = {"hamming", "gower"}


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


def explore(given: Mapping[str, list[Any]], rows: int) -> Exploration:
    """From the classic recipe. What the user gave is not searched, and neither is what would undo it."""
    settled = set(given)
    if "scale" in given:
        settled |= _RESCALING
    if "p" in given or "metric_params" in given:
        settled |= {"metric", *(_RESCALING if "metric_params" in given else ())}
    if _UNSCALED_METRICS.intersection(map(str, given.get("metric", ()))):
        settled |= {"scale", *_RESCALING}
    ks = [k for k in _KS if k <= rows]
    first = [k for k in ks if k <= min(_LARGEST_FIRST_K, max(_CLASSIC_K, math.sqrt(rows)))]
    start = {"n_neighbors": first} | {
        name: [value] for name, value in _CLASSIC.items() if name not in settled
    }
    stages = tuple(stage for stage in _STAGES if stage[0] not in settled)
    ladder = (
        None if "n_neighbors" in given else ("n_neighbors", [k for k in ks[len(first) :] if k <= rows / 2])
    )
    return Exploration(start | dict(given), stages, ladder)
