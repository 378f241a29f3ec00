"""How much each column counts in a model."""

from __future__ import annotations

import numpy as np

from voisin.model.model import Model
from voisin.recipe.inputs import Floats

# The rows behind the columns' shares. Shuffling takes fewer, since it predicts them again for each column.
_ROWS_FOR_DISTANCES, _ROWS_SHUFFLED = 20_000, 2_000


def column_shares(model: Model, X: Floats, seed: int) -> dict[str, float]:
    """Shares that add up to 1, largest first, measured on the prepared rows ``X``."""
    scaled_distance = model.learner.keeps_rows and model.learner.coding().scale != "none"
    parts = _in_distances(model, X) if scaled_distance else _in_predictions(model, X, seed)
    total = sum(parts.values()) or 1
    return {name: float(parts[name] / total) for name in sorted(parts, key=lambda name: -parts[name])}


def _in_distances(model: Model, X: Floats) -> dict[str, float]:
    """Each column's part in the squared distance between two rows, on average."""
    X = X[:: 1 + len(X) // _ROWS_FOR_DISTANCES]
    variances = np.var(X / (np.abs(X).max() or 1), axis=0)
    return {name: variances[columns].sum() for name, columns in model.legend.sources().items()}


def _in_predictions(model: Model, X: Floats, seed: int) -> dict[str, float]:
    """How far the predictions move, in squares, when each column is shuffled."""
    rows = np.random.default_rng(seed).permutation(len(X))[:_ROWS_SHUFFLED]

    def predicted(shuffled: list[int]) -> Floats:
        cells = X[rows]
        cells[:, shuffled] = np.roll(cells[:, shuffled], 1, axis=0)
        made = model.predict_matrix(cells)
        return made.values if made.proba is None else made.proba

    before = predicted([])
    unit = np.abs(before).max() or 1
    return {
        name: np.square((predicted(columns) - before) / unit).sum()
        for name, columns in model.legend.sources().items()
    }
