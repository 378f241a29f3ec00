"""Permutation importance: how much worse the predictions get when one column of the table is shuffled.

It is measured on rows that the trees were not grown on. On their own rows, and in the fall of impurity,
a column of noise looks useful, because the trees have learned that noise by heart.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.learners.arguments import root_mean_square
from voisin.learners.decision import decide
from voisin.learners.trees.kernels.predictor import MEANS, Grove
from voisin.recipe.legend import Legend

_MOST_SHUFFLES = 10
# Fewer shuffles, and then fewer rows, keep the descents of a wide or large forest under this number.
_MOST_DESCENTS = 10**8
_FEWEST_ROWS, _MOST_ROWS = 500, 5000


class Importance(NamedTuple):
    """By shuffle, the rise in the Brier score or the RMSE, and in the share of errors."""

    name: str
    loss: NDArray[np.float64]
    errors: NDArray[np.float64]


def rows_affordable(sources: int, trees: int) -> int:
    return int(np.clip(_MOST_DESCENTS // (2 * sources * trees), _FEWEST_ROWS, _MOST_ROWS))


def permutation_importance(
    grove: Grove,
    taken: int,
    X: NDArray[np.float64],
    y: NDArray[Any],
    legend: Legend,
    counted: NDArray[np.bool_] | None,
    seed: int,
) -> list[Importance]:
    """Most important first. ``y`` is -1 for a class that the trees do not know.

    ``counted`` marks the trees that may vote on each row: at least one for each.
    """
    sources = legend.sources()
    voters = len(grove) if counted is None else counted.sum(axis=0)[:, np.newaxis]
    shuffles = int(np.clip(_MOST_DESCENTS // (len(X) * len(sources) * len(grove)), 2, _MOST_SHUFFLES))
    generator = np.random.default_rng(seed)
    orders = [generator.permutation(len(X)) for _ in range(shuffles)]
    used = np.zeros(X.shape[1], bool)
    for tree in grove.trees:
        used[tree.columns[tree.is_split]] = True

    def losses(cells: NDArray[np.float64]) -> tuple[float, float]:
        totals = np.zeros((len(cells), grove.width))
        grove.add(cells, taken, totals, counted=counted)
        averages = totals / voters
        if taken == MEANS:
            return root_mean_square(averages[:, 0] - y), np.nan
        # Halved, so that with two classes it is the usual score of one class's probability.
        brier = ((averages - (y[:, np.newaxis] == np.arange(grove.width))) ** 2).sum(axis=1).mean() / 2
        return brier, np.mean(decide(averages, legend) != y)

    base = np.array(losses(np.ascontiguousarray(X)))

    def measure(names: Sequence[str]) -> list[Importance]:
        cells, results = X.copy(), []
        for name in names:
            columns, rises = sources[name], np.zeros((shuffles, 2))
            for shuffle, order in enumerate(orders if used[columns].any() else []):
                cells[:, columns] = X[:, columns][order]
                rises[shuffle] = losses(cells) - base
            cells[:, columns] = X[:, columns]
            results.append(Importance(name, *rises.T))
        return results

    names = list(sources)
    parts = parallel.run(measure, [names[start:stop] for start, stop in parallel.blocks(len(names), 8)])
    return sorted((result for part in parts for result in part), key=lambda result: -result.loss.mean())
