"""Where a small forest cuts, and what each cut gains: the guide of a learned distance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.learners.trees.forest import RandomForestClassifier, RandomForestRegressor

_SMALL_FOREST: dict[str, Any] = {"n_estimators": 24, "max_features": 0.34, "min_samples_leaf": 5}


def cut_gains(
    X: NDArray[np.float64], y: NDArray[Any], classes: bool, seed: int
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """The column, threshold and fall in weighted impurity of every split. ``X`` has no missing cell."""
    kind = RandomForestClassifier if classes else RandomForestRegressor
    trees = kind(random_state=seed, **_SMALL_FOREST).fit(X, y)._predictor.trees
    columns = np.concatenate([tree.columns for tree in trees]).astype(np.intp)
    thresholds = np.concatenate([tree.nodes["cut"] for tree in trees])
    gains = np.concatenate([tree.mass for tree in trees])
    splits = columns >= 0
    return columns[splits], thresholds[splits], np.maximum(gains[splits], 0)
