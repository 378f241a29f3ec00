"""The trend of the adjusted neighbours: one boosted model for each fold, with its own settings.

The settings were measured on 28 tables of 300 to 3,000 rows, and on five of 12,000 to 260,000. Random cuts,
symmetric trees and leaves that lean on their parents helped. Choosing the depth on held-out rows did not.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.learners.boosting.booster import Boosters
from voisin.learners.boosting.ensemble import BoostedTrees
from voisin.learners.boosting.kernels.grower import Style
from voisin.learners.boosting.kernels.predictor import MOST_LEAVES

# The rounds between two looks at the held-out loss. Fitting stops once the last few have not lowered it by
# a small share. They are kept, since the mean of the folds gains from more rounds than one fold does.
_TURN, _PATIENCE, _LEAST_FALL = 10, 50, 1e-3
# The most rounds, on a small table and on a large one. With fewer, the learning rate is higher.
_MOST_ROUNDS, _MOST_ROUNDS_IF_LARGE, _FEWEST_ROUNDS = 700, 300, 30
# Limits for very many rows or classes: one model's work, which is under a minute, and all the leaves' values.
_MOST_WORK, _MOST_VALUES = 2**33, 2**25
# The rate starts low, for noisy tables, which stop soon. It rises for the others, and falls at the end.
_LOW_RATE, _HIGH_RATE, _HIGHEST_RATE, _RISING, _FALLING = 0.03, 0.15, 0.3, 1 / 3, 1 / 2
# The first rounds are symmetric, since later trees cannot smooth a rough start. Then one turn in each period
# is. The bins of a turn go through a cycle. Both depend on whether the table has more rows than _LARGE.
_SYMMETRIC_FIRST, _PERIOD, _PERIOD_IF_LARGE = 0.3, 2, 4
_LARGE, _BINS, _BINS_IF_LARGE = 8000, (6, 24, 8), (12, 32, 8)


def boost_folds(
    X: NDArray[Any],
    y: NDArray[Any],
    n_classes: int,
    weights: NDArray[np.float64] | None,
    categorical: NDArray[np.bool_],
    fold_of: NDArray[np.intp],
    seed: int,
) -> tuple[BoostedTrees, NDArray[np.float64]]:
    """The mean of the folds' models, and each row's scores from the model that held it out.

    ``categorical`` is a mask of the columns. A row of fold -1 always trains, and its scores are NaN.
    Each fold must leave some weight to train on.
    """
    boosters = Boosters(X, y, n_classes, weights, categorical, fold_of, seed)
    rounds = min(max(_MOST_ROUNDS * (len(y) / 3000) ** -0.25, _MOST_ROUNDS_IF_LARGE), _MOST_ROUNDS)
    rounds = int(max(min(rounds, _MOST_WORK / boosters.work), _FEWEST_ROUNDS))
    symmetric, best_first = _styles(len(y), _MOST_VALUES // (rounds * len(boosters) * boosters.width))
    bins, period = (_BINS_IF_LARGE, _PERIOD_IF_LARGE) if len(y) > _LARGE else (_BINS, _PERIOD)
    boosters.prepare(max(symmetric.leaves, best_first.leaves), max(bins))
    for turn, done in enumerate(range(0, rounds, _TURN)):
        height = min(done / rounds / _RISING, 1, (1 - done / rounds) / _FALLING)
        rate = min((_LOW_RATE + (_HIGH_RATE - _LOW_RATE) * height) * _MOST_ROUNDS / rounds, _HIGHEST_RATE)
        style = symmetric if done < _SYMMETRIC_FIRST * rounds or turn % period == 0 else best_first
        boosters.advance(style._replace(rate=rate, bins=bins[turn % len(bins)]), _TURN)
        if done >= _PATIENCE and boosters.losses[-1] >= boosters.losses[-1 - _PATIENCE] * (1 - _LEAST_FALL):
            break
    return boosters.trees(), boosters.out_of_fold()


def _styles(rows: int, most_leaves: int) -> tuple[Style, Style]:
    """Symmetric trees, and trees grown best leaf first. More rows allow more leaves and fewer draws."""
    most_leaves, large = min(max(most_leaves, 8), MOST_LEAVES), rows > _LARGE
    depth = int(math.log2(min(max(rows / 16, 4), most_leaves)))
    leaves = min(max(rows // (120 if large else 60), 4), most_leaves)
    common = Style(row_share=min(0.7, (rows / 1000) ** -0.3), noise=0.4, l2=0.1, pull=1.0 if large else 4.0)
    return common._replace(symmetric=True, depth=depth, leaves=2**depth), common._replace(
        depth=24, leaves=leaves
    )
