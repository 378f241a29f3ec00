"""The trend of the adjusted neighbours: one boosted model for each fold, with its own settings.

The settings were measured on 28 tables of 300 to 3,000 rows, and on five of 12,000 to 260,000. Random cuts,
symmetric trees and leaves that lean on their parents helped. Choosing the depth on held-out rows did not.
"""

from __future__ import annotations

import itertools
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
# Above this many rows, most trees are grown best leaf first. Up to it, most are symmetric.
_LARGE = 8000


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
    styles = _styles(len(y), _MOST_VALUES // (rounds * len(boosters) * boosters.width))
    boosters.prepare(styles)
    for done, style in zip(range(0, rounds, _TURN), itertools.cycle(styles)):
        height = min(done / rounds / _RISING, 1, (1 - done / rounds) / _FALLING)
        rate = (_LOW_RATE + (_HIGH_RATE - _LOW_RATE) * height) * _MOST_ROUNDS / rounds
        boosters.advance(style._replace(rate=min(rate, _HIGHEST_RATE)), _TURN)
        if done >= _PATIENCE and boosters.losses[-1] >= boosters.losses[-1 - _PATIENCE] * (1 - _LEAST_FALL):
            break
    return boosters.trees(), boosters.out_of_fold()


def _styles(rows: int, most_leaves: int) -> list[Style]:
    """The kinds of tree that take turns."""
    most_leaves = min(max(most_leaves, 8), MOST_LEAVES)
    depth = int(math.log2(min(max(rows / 16, 4), most_leaves)))
    common = Style(
        row_share=min(0.7, (rows / 1000) ** -0.3), noise=0.4, l2=0.1, pull=1.0 if rows > _LARGE else 4.0
    )
    symmetric = common._replace(symmetric=True, depth=depth, leaves=2**depth)
    best_first = common._replace(
        depth=24, leaves=min(max(rows // (120 if rows > _LARGE else 60), 4), most_leaves)
    )
    if rows > _LARGE:
        return [symmetric._replace(bins=12), best_first._replace(bins=32), best_first._replace(bins=8)]
    return [*(symmetric._replace(bins=bins) for bins in (6, 24, 8)), best_first._replace(bins=10)]
