"""The constant prediction that does best on the training rows, which any model must beat."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.learner import Predictions
from voisin.legend import Legend
from voisin.metrics.rates import Margins
from voisin.metrics.scores import Score


def trivial_predictions(train: NDArray[Any], rows: int, score: Score, legend: Legend) -> Predictions:
    """For so many rows, from the training targets."""
    if not legend.classes:
        return Predictions(np.full((1, rows), np.median(train) if score.name == "mae" else train.mean()))
    counts = np.bincount(train, minlength=len(legend.classes)).astype(np.float64)
    guess = int(counts.argmax())
    if score.from_margins is not None and legend.positive is not None:
        # The commonest class may have an F1 of 0, which a coin would beat.
        rivals = [guess, legend.positive, int(legend.positive == 0)]
        always = np.arange(len(counts)) == np.array(rivals)[:, np.newaxis]
        figures = score.from_margins(Margins(always * counts, always * len(train), counts), legend.positive)
        guess = rivals[int(np.nan_to_num(figures).argmax())]
    shares = np.broadcast_to(counts / len(train), (1, rows, len(counts)))
    return Predictions(np.full((1, rows), guess), shares)
